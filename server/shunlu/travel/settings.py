from typing import Annotated

from pydantic import Field

from shunlu.config import Section

MAX_SHORTLIST = 1000


class RecommendSettings(Section):
    """An arm of an experiment may override these settings."""

    model: Annotated[str, Field(pattern=r"^travel(/[1-9][0-9]{0,8})?$")] = "travel"
    shortlist: Annotated[int, Field(ge=1, le=MAX_SHORTLIST)] = 100
    repeats_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    towers_share: Annotated[float, Field(ge=0, le=1)] = 0.6
    reach_m: Annotated[float, Field(gt=0)] = 150_000
    undated_booking_days: Annotated[float, Field(ge=0)] = 7


class TravelSettings(RecommendSettings):
    retention_days: Annotated[float, Field(ge=1)] = 730
