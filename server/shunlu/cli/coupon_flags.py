"""Flags that the commands for coupons, campaigns and subsidies share."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from shunlu.errors import InvalidInput
from shunlu.terminal import echo
from shunlu.units import DAY_S

if TYPE_CHECKING:
    from shunlu.incentives.coupons.dictionary import Campaign
    from shunlu.incentives.planning.coupons.goal import Goal
    from shunlu.tables import ReadOptions

_LIMITS, _SERVING = "Further limits", "Publishing"

Users = Annotated[Path, Argument(help="A table with user_id and the model's features.")]
Model = Annotated[Path, Option(help="A folder from `shunlu uplift train`.", metavar="DIR")]
Count = Annotated[int, Option(help="How many users to send to.", min=1, metavar="K")]
Arms = Annotated[list[str] | None, Option(help="Send only this arm. Default: any of the model's.")]
OptOut = Annotated[
    Path | None, Option(help="A table of user_id, never to be sent to.", metavar="FILE")
]
Report = Annotated[Path | None, Option(help="Write an HTML report.", metavar="FILE.html")]


@dataclass(frozen=True)
class GoalFlags:
    budget: Annotated[float, Option(help="The limit on the expected spend.", metavar="X")]
    objective: Annotated[
        Literal["orders", "gmv", "roi"] | None,
        Option(help="What to maximise. Default: the gain, whatever its unit."),
    ] = None
    least_spend: Annotated[float, Option(help="The minimum spend.", rich_help_panel=_LIMITS)] = 0
    roi_floor: Annotated[float, Option(help="The minimum ROI.", rich_help_panel=_LIMITS)] = 0
    stock: Annotated[
        list[str] | None,
        Option(help="How many may be handed out.", metavar="COUPON=N", rich_help_panel=_LIMITS),
    ] = None
    city_budgets: Annotated[
        Path | None,
        Option(help="A table of city and budget.", metavar="FILE", rich_help_panel=_LIMITS),
    ] = None

    def goal(self, reading: "ReadOptions", *, is_money: bool = False) -> "Goal":
        """`is_money` says that the gains are amounts, which makes gmv the default objective."""
        from shunlu.incentives.planning.coupons.goal import Goal, read_city_budgets

        cities = read_city_budgets(self.city_budgets, reading) if self.city_budgets else None
        objective = self.objective or ("gmv" if is_money else "orders")
        stock = amounts(self.stock, "--stock")
        return Goal(self.budget, objective, self.least_spend, self.roi_floor, stock, cities)


@dataclass(frozen=True)
class CampaignFlags:
    campaign: Annotated[str, Option(help="The name in responses.", rich_help_panel=_SERVING)] = ""
    starts: Annotated[
        str | None, Option(help="Default: now.", metavar="TIME", rich_help_panel=_SERVING)
    ] = None
    ends: Annotated[
        str | None,
        Option(help="Default: 7 days after the start.", metavar="TIME", rich_help_panel=_SERVING),
    ] = None

    def parsed(self, timezone: str | None) -> "Campaign":
        from shunlu.incentives.coupons.dictionary import Campaign

        now_s = int(time.time())
        starts_s = time_s(self.starts, timezone, "--starts", now_s)
        ends_s = time_s(self.ends, timezone, "--ends", starts_s + 7 * DAY_S)
        if ends_s <= now_s:
            echo("--ends has passed, so every user will be told that the campaign has expired.")
        if self.starts and ends_s <= starts_s:
            raise InvalidInput("BAD_TIME", "must be after --starts.", "--ends")
        return Campaign(name=self.campaign, starts_s=min(starts_s, ends_s), ends_s=ends_s)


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


def time_s(text: str | None, timezone: str | None, flag: str, default_s: float) -> float:
    from shunlu.tables.times import parse_time
    from shunlu.zones import time_zone

    zone = time_zone(timezone or "UTC", "--timezone")
    try:
        return parse_time(text.strip(), zone, None) if text else default_s
    except ValueError as error:
        message = f"{text!r} is not a clear time. Write it as 2027-01-31 or 2027-01-31T18:00."
        raise InvalidInput("BAD_TIME", message, flag) from error
