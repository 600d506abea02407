"""The flags that the travel commands share."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from shunlu.cli import options
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.tables import ReadOptions
    from shunlu.travel.actions import ActionKind
    from shunlu.travel.training.impressions import Steps
    from shunlu.travel.training.log import ActionLog
    from shunlu.travel.training.pipeline import TravelTrainOptions

_FILES, _MODEL = "Reading files", "The model"

Actions = Annotated[Path, Argument(help="A table with user_id, item_id, time and maybe action.")]
ActionNames = Annotated[
    list[str] | None,
    Option(
        help="Your name for an action, as buy=4.", metavar="OURS=THEIRS", rich_help_panel=_FILES
    ),
]


@dataclass(frozen=True)
class TravelTrainFlags:
    items: Annotated[
        Path | None, Option(help="The catalogue. Default: the items of the log.", metavar="FILE")
    ] = None
    action: ActionNames = None
    ranker: Annotated[
        Literal["network", "trees"] | None,
        Option(help="Default: trees, or the network for a funnel.", rich_help_panel=_MODEL),
    ] = None
    step: Annotated[
        list[str] | None,
        Option(
            help="The actions of a step of the funnel: click, micro, deciding or buy.",
            metavar="STEP=A,B",
            rich_help_panel=_MODEL,
        ),
    ] = None
    grid: Annotated[
        Literal["weeks", "years"],
        Option(help="The habits' period: weeks by day, or years by month.", rich_help_panel=_MODEL),
    ] = "weeks"
    holidays: Annotated[
        Path | None,
        Option(help="A table with a column date.", metavar="FILE", rich_help_panel=_MODEL),
    ] = None
    config: options.Config = None
    seed: options.Seed = 0

    def load(
        self, actions: Path, reading: "ReadOptions"
    ) -> tuple["ActionLog", "TravelTrainOptions"]:
        """Checks the flags, and then reads the log."""
        from shunlu.config import load_settings
        from shunlu.settings import Settings
        from shunlu.travel.calendar import Calendar
        from shunlu.travel.training.log import read_log
        from shunlu.travel.training.pipeline import TravelTrainOptions

        days = _holidays(self.holidays, reading) if self.holidays else frozenset()
        calendar = Calendar(reading.timezone, self.grid, days)
        settings = load_settings(Settings, self.config, {}).travel
        training = TravelTrainOptions(self.ranker, calendar, _steps(self.step), settings, self.seed)
        return read_log(actions, self.items, reading, action_names(self.action)), training


def action_names(pairs: list[str] | None) -> dict[str, "ActionKind"]:
    from shunlu.travel.training.log import KINDS

    listed = _pairs(pairs, KINDS, "--action")
    return {name: KINDS[ours] for ours, theirs in listed for name in theirs}


def _steps(pairs: list[str] | None) -> "Steps":
    """An action that is assigned to one step leaves its default step."""
    from shunlu.travel.actions import INTERACTIONS
    from shunlu.travel.training.impressions import STEPS

    kinds = {kind.name.lower(): kind for kind in sorted(INTERACTIONS)}
    given = {}
    for step, names in _pairs(pairs, STEPS, "--step"):
        if unknown := [name for name in names if name not in kinds]:
            message = f"{unknown[0]} is none of {', '.join(kinds)}."
            raise InvalidInput("BAD_SETTING", message, "--step")
        given[step] = frozenset(kinds[name] for name in names)
    return {step: default.difference(*given.values()) for step, default in STEPS.items()} | given


def _holidays(path: Path, reading: "ReadOptions") -> frozenset[int]:
    from shunlu.tables import Column, read_file
    from shunlu.travel.calendar import Calendar

    columns = [Column("date", "time", synonyms=("day", "holiday"))]
    table = read_file(path, "holidays", columns, reading)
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
