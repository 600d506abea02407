"""The flags that the travel commands share, and what they mean."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from shunlu.cli import options
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.tables import ReadOptions
    from shunlu.travel.actions import Kind
    from shunlu.travel.training.impressions import Steps
    from shunlu.travel.training.pipeline import Plan

_FILES, _MODEL = "Reading files", "The model"

Actions = Annotated[Path, Argument(help="A table with user_id, item_id, time and maybe action.")]
Items = Annotated[
    Path | None, Option(help="The catalogue. Default: the items of the log.", metavar="FILE")
]
Out = Annotated[Path | None, Option(help="A folder for the model.", metavar="DIR")]
Models = Annotated[Path | None, Option(help="The model repository.", metavar="DIR")]
Spellings = Annotated[
    list[str] | None,
    Option(
        help="Your word for an action, as buy=4.", metavar="OURS=THEIRS", rich_help_panel=_FILES
    ),
]
Ranker = Annotated[
    Literal["network", "trees"] | None,
    Option(help="Default: trees, or the network for a funnel.", rich_help_panel=_MODEL),
]
Step = Annotated[
    list[str] | None,
    Option(
        help="The actions of a step of the funnel: click, micro, deciding or buy.",
        metavar="STEP=A,B",
        rich_help_panel=_MODEL,
    ),
]
Grid = Annotated[
    Literal["weeks", "years"],
    Option(help="Weeks by day, or years by month.", rich_help_panel=_MODEL),
]
Holidays = Annotated[
    Path | None, Option(help="A table with a column date.", metavar="FILE", rich_help_panel=_MODEL)
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="For the training's own chance.")]


def spellings(pairs: list[str] | None) -> dict[str, "Kind"]:
    from shunlu.travel.training.log import KINDS

    listed = _pairs(pairs, KINDS, "--action")
    return {word: KINDS[ours] for ours, theirs in listed for word in theirs}


def plan(
    reading: "ReadOptions",
    ranker: Literal["network", "trees"] | None,
    steps: list[str] | None,
    grid: Literal["weeks", "years"],
    holidays: Path | None,
    config: Path | None,
    seed: int,
) -> "Plan":
    from shunlu.config import load_settings
    from shunlu.settings import Settings
    from shunlu.travel.calendar import Calendar
    from shunlu.travel.training.pipeline import Plan

    days = _holidays(holidays, reading) if holidays else frozenset()
    calendar = Calendar(reading.timezone, grid, days)
    settings = load_settings(Settings, config, {}).travel
    return Plan(ranker, calendar, _steps(steps), settings, seed=seed)


def _steps(pairs: list[str] | None) -> "Steps":
    """An action that is given to one step leaves its usual one."""
    from shunlu.travel.actions import MEETINGS
    from shunlu.travel.training.impressions import STEPS

    kinds = {kind.name.lower(): kind for kind in sorted(MEETINGS)}
    given = {}
    for step, names in _pairs(pairs, STEPS, "--step"):
        if unknown := [name for name in names if name not in kinds]:
            raise InvalidInput(
                "BAD_SETTING", f"{unknown[0]} is none of {', '.join(kinds)}.", "--step"
            )
        given[step] = frozenset(kinds[name] for name in names)
    return {step: usual.difference(*given.values()) for step, usual in STEPS.items()} | given


def _holidays(path: Path, reading: "ReadOptions") -> frozenset[int]:
    from shunlu.tables import Column, read_file
    from shunlu.travel.calendar import Calendar

    table = read_file(
        path, "holidays", [Column("date", "time", synonyms=("day", "holiday"))], reading
    )
    if table.problems:
        raise InvalidInput("BAD_VALUE", table.summary()[1].strip(), "--holidays")
    return frozenset(map(Calendar(reading.timezone).day, table.numbers("date").tolist()))


def _pairs(
    pairs: list[str] | None, known: Collection[str], flag: str
) -> Iterator[tuple[str, list[str]]]:
    for pair in pairs or ():
        ours, sign, theirs = (part.strip() for part in pair.partition("="))
        if not sign or ours not in known:
            message = f"{pair!r} must start with one of {', '.join(known)}, and then =."
            raise InvalidInput("BAD_SETTING", message, flag)
        yield ours, options.names(theirs)
