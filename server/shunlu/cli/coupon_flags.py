"""Flags that the commands for coupons and campaigns share."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shunlu.errors import InvalidInput

_LIMITS, _PUBLISHING = "Further limits", "Publishing"

Users = Annotated[Path, Argument(help="A table with user_id and the model's features.")]
Model = Annotated[Path, Option(help="A folder from `shunlu uplift train`.", metavar="DIR")]
Count = Annotated[int, Option(help="How many to send to.", min=1, metavar="K")]
Arms = Annotated[list[str] | None, Option(help="Send only this arm. Default: any of the model's.")]
OptOut = Annotated[
    Path | None, Option(help="A table of user_id, never to be sent to.", metavar="FILE")
]
Report = Annotated[
    Path | None, Option(help="A page with gain against budget.", metavar="FILE.html")
]

Budget = Annotated[float, Option(help="The most to spend, in expectation.", metavar="X")]
Objective = Annotated[
    Literal["orders", "gmv", "roi"] | None,
    Option(help="Default: the most gain, whatever its unit."),
]
LeastSpend = Annotated[float, Option(help="The least to spend.", rich_help_panel=_LIMITS)]
RoiFloor = Annotated[float, Option(help="The least return on each unit.", rich_help_panel=_LIMITS)]
Stock = Annotated[
    list[str] | None,
    Option(help="How many may be handed out.", metavar="COUPON=N", rich_help_panel=_LIMITS),
]
CityBudgets = Annotated[
    Path | None, Option(help="A table of city and budget.", metavar="FILE", rich_help_panel=_LIMITS)
]

Campaign = Annotated[str, Option(help="Its name in responses.", rich_help_panel=_PUBLISHING)]
Starts = Annotated[
    str | None, Option(help="Default: now.", metavar="TIME", rich_help_panel=_PUBLISHING)
]
Ends = Annotated[
    str | None,
    Option(help="Default: 7 days after the start.", metavar="TIME", rich_help_panel=_PUBLISHING),
]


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
        raise InvalidInput("BAD_SETTING", "it names a coupon twice.", flag)
    return found


def time_s(text: str | None, timezone: str, flag: str, default_s: float) -> float:
    from shunlu.tables.times import parse_time
    from shunlu.zones import time_zone

    try:
        return parse_time(text, time_zone(timezone, "--timezone"), None) if text else default_s
    except ValueError as error:
        message = f"{text!r} is no clear time. Write it as 2027-01-31 or 2027-01-31T18:00."
        raise InvalidInput("BAD_TIME", message, flag) from error
