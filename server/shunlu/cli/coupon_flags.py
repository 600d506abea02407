"""Flags that the commands for coupons and campaigns share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from typer import Argument, Option

from shunlu.errors import InvalidInput


class Limits(TypedDict):
    budget: float
    objective: Literal["orders", "gmv", "roi"] | None
    least_spend: float
    roi_floor: float
    order_margin: float | None
    stock: dict[str, float]
    city_budgets: Path | None


class Period(TypedDict):
    campaign: str
    starts: str | None
    ends: str | None


_LIMITS, _SERVING, WHO = "Further limits", "Publishing", "The audience"

Users = Annotated[Path, Argument(help="A table with user_id and the model's features.")]
Model = Annotated[Path, Option(help="A folder from `shunlu uplift train`.", metavar="DIR")]
Count = Annotated[int, Option(help="How many users to send to.", min=1, metavar="K")]
Arms = Annotated[list[str] | None, Option(help="Send only this arm. Default: any of the model's.")]
OptOut = Annotated[
    Path | None,
    Option(help="A table of user_id, never to be sent to.", metavar="FILE", rich_help_panel=WHO),
]
Contacted = Annotated[
    Path | None,
    Option(help="user_id and sent_at of other contacts.", metavar="FILE", rich_help_panel=WHO),
]
CoolingOffDays = Annotated[
    float, Option(help="The least time between two contacts.", min=0, rich_help_panel=WHO)
]
Report = Annotated[Path | None, Option(help="Write an HTML report.", metavar="FILE.html")]


@dataclass(frozen=True)
class GoalFlags:
    budget: Annotated[float, Option(help="The most to spend.", metavar="X")]
    objective: Annotated[
        Literal["orders", "gmv", "roi"] | None,
        Option(help="What to maximise. Default: the gain, whatever its unit."),
    ] = None
    least_spend: Annotated[float, Option(help="The minimum spend.", rich_help_panel=_LIMITS)] = 0
    roi_floor: Annotated[float, Option(help="The minimum ROI.", rich_help_panel=_LIMITS)] = 0
    order_margin: Annotated[
        float | None,
        Option(help="An order's margin, for ROI, where a row has none.", rich_help_panel=_LIMITS),
    ] = None
    stock: Annotated[
        list[str] | None,
        Option(help="How many may be handed out.", metavar="COUPON=N", rich_help_panel=_LIMITS),
    ] = None
    city_budgets: Annotated[
        Path | None,
        Option(help="A table of city and budget.", metavar="FILE", rich_help_panel=_LIMITS),
    ] = None

    def keywords(self) -> Limits:
        return {
            "budget": self.budget,
            "objective": self.objective,
            "least_spend": self.least_spend,
            "roi_floor": self.roi_floor,
            "order_margin": self.order_margin,
            "stock": amounts(self.stock, "--stock"),
            "city_budgets": self.city_budgets,
        }


@dataclass(frozen=True)
class CampaignFlags:
    campaign: Annotated[
        str,
        Option(help="Its name. Campaigns of other names keep running.", rich_help_panel=_SERVING),
    ] = ""
    starts: Annotated[
        str | None, Option(help="Default: now.", metavar="TIME", rich_help_panel=_SERVING)
    ] = None
    ends: Annotated[
        str | None,
        Option(help="Default: 7 days after the start.", metavar="TIME", rich_help_panel=_SERVING),
    ] = None

    def keywords(self) -> Period:
        return {"campaign": self.campaign, "starts": self.starts, "ends": self.ends}


def amounts(pairs: list[str] | None, flag: str) -> dict[str, float]:
    found = {}
    for pair in pairs or ():
        name, _, amount = (part.strip() for part in pair.rpartition("="))
        try:
            found[name] = float(amount)
        except ValueError:
            found[name] = math.nan
        if not name or not 0 <= found[name] < math.inf:
            raise InvalidInput("BAD_SETTING", f"{pair!r} is not NAME=AMOUNT, of 0 or more.", flag)
    if len({name.casefold() for name in found}) < len(pairs or ()):
        raise InvalidInput("BAD_SETTING", "names a coupon twice.", flag)
    return found
