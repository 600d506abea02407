"""Defines the ranking settings, which an experiment's arm may change. See docs/settings.md."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from shunlu.config import Section
from shunlu.models.repository import REFERENCE

RULE = "rule"

Quota = Annotated[int, Field(ge=0, le=1000)]
ShortlistSize = Annotated[int, Field(ge=1, le=10_000)]
Keep = Annotated[float, Field(ge=0, le=1)]


class Quotas(Section):
    most_on_the_way: Quota = 20
    nearest: Quota = 4
    best_paid: Quota = 4
    closest_in_time: Quota = 4
    grid: Quota = 4
    graph: Quota = 4


class ShortQuotas(Quotas):
    nearest: Quota = 8


class LongQuotas(Quotas):
    best_paid: Quota = 8


class NearbyQuotas(ShortQuotas):
    grid: Quota = 20


class RankingSettings(Section):
    ranker: str | None = Field(default=None, pattern=f"^{REFERENCE}$")
    rule: Literal["on_the_way", "nearest"] = "on_the_way"
    shortlist_size: ShortlistSize = 70
    medium_from_m: NonNegativeFloat = 3000
    long_from_m: NonNegativeFloat = 15_000
    short: ShortQuotas = ShortQuotas()
    medium: Quotas = Quotas()
    long: LongQuotas = LongQuotas()
    alike_within_m: NonNegativeFloat = 100
    alike_within_s: NonNegativeFloat = 300
    alike_keep: Keep = 0.7
    overexposed_viewers: PositiveInt = 10
    overexposed_keep: Keep = 0.7
