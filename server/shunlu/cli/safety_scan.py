from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags

Points = Annotated[Path, Argument(help="A table of trip_id, time, lat, lng, and perhaps phone.")]
Chat = Annotated[Path | None, Option(help="trip_id, time, sender, text.", metavar="FILE")]
Calls = Annotated[
    Path | None, Option(help="trip_id, time, caller, duration_s, transcript.", metavar="FILE")
]
ChatModelFolder = Annotated[
    Path | None,
    Option(
        help="From `shunlu safety train chat`, to read the text. Default: the one promoted in "
        "--models when training, or else word lists.",
        metavar="DIR",
    ),
]


@dataclass(frozen=True)
class TripFlags:
    """The flags of the commands that replay a table of GPS points through the watch."""

    roads: Annotated[
        Path | None,
        Option(help="A folder from `shunlu roads build`. Default: straight lines.", metavar="DIR"),
    ] = None
    stops: Annotated[
        Path | None,
        Option(help="trip_id, lat, lng, in order. Default: a trip's last point.", metavar="FILE"),
    ] = None
    chat: Chat = None
    calls: Calls = None
    chat_model: ChatModelFolder = None
    config: options.Config = None


@option_groups
def scan(
    points: Points,
    out: options.OutTable,
    flags: TripFlags,
    read: PlaceReadFlags,
    map_file: Annotated[
        Path | None,
        Option("--map", help="Default: beside --out, ending in .html.", metavar="FILE.html"),
    ] = None,
    model: Annotated[
        Path | None,
        Option(help="From `shunlu safety train deviation`. Default: rules.", metavar="DIR"),
    ] = None,
    skip_checks: options.SkipChecks = False,
) -> None:
    """Watch the trips in a table of points, and write their alerts and a map of them."""
    from shunlu.api.safety import scan_trips

    scan_trips(
        points,
        model,
        **asdict(flags),
        out=out,
        map=map_file,
        skip_checks=skip_checks,
        **read.keywords(),
    )
