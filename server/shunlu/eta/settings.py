"""The `[eta]` settings, which docs/eta.md explains."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from shunlu.config import Section
from shunlu.limits import MAX_BATCH


class EtaSettings(Section):
    max_orders: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 1000
    max_order_age_s: PositiveFloat = 600.0
    max_tracked: PositiveInt = 1_000_000
