"""The flags that the travel commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from shunlu.cli import options
from shunlu.errors import InvalidInput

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

    def keywords(self) -> dict[str, Any]:
        """Returns the flags as the functions of the Python API take them."""
        listed = {"action": names_by_ours(self.action, "--action")}
        return asdict(self) | listed | {"step": names_by_ours(self.step, "--step")}


def names_by_ours(pairs: list[str] | None, flag: str) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for pair in pairs or ():
        ours, sign, theirs = (part.strip() for part in pair.partition("="))
        if not sign:
            raise InvalidInput("BAD_SETTING", f"{pair!r} is not OURS=THEIRS.", flag)
        names.setdefault(ours, []).extend(options.names(theirs))
    return names
