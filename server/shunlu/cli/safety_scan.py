import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.safety_train import Calls, Chat
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.roads.network import Roads
    from shunlu.safety.watch.deviation import DeviationModel
    from shunlu.safety.watch.trip import Trip
    from shunlu.tables import Column, ReadOptions

Points = Annotated[Path, Argument(help="A table of trip_id, time, lat, lng, and perhaps phone.")]
AnyRoads = Annotated[
    Path | None,
    Option(help="A folder from `shunlu roads build`. Default: straight lines.", metavar="DIR"),
]
Stops = Annotated[
    Path | None,
    Option(help="trip_id, lat, lng, in order. Default: each trip's last point.", metavar="FILE"),
]


class TripFiles(NamedTuple):
    points: Path
    stops: Path | None
    chat: Path | None
    calls: Path | None

    def read(self, reading: "ReadOptions", roads: "Roads | None") -> list["Trip"]:
        from shunlu.safety.training.conversations import Conversations
        from shunlu.safety.watch.files import check_on_map, read_trips

        trips, lines = read_trips(self.points, self.stops, reading)
        print_lines(lines)
        print_lines(check_on_map(trips, roads) if roads else [])
        talk = Conversations(self.chat, self.calls, reading)
        talk.check_some_are_of([trip.id for trip in trips])
        print_lines(talk.notes)
        for trip in trips:
            trip.add_conversation(talk.of(trip.id, math.inf))
        return trips


def check_renames(reading: "ReadOptions", **others: Sequence["Column"]) -> None:
    from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS
    from shunlu.safety.watch.files import POINT_COLUMNS, STOP_COLUMNS

    reading.check_renames(
        points=POINT_COLUMNS, stops=STOP_COLUMNS, chat=CHAT_COLUMNS, calls=CALL_COLUMNS, **others
    )


@option_groups
def scan(
    points: Points,
    out: options.OutTable,
    roads: AnyRoads = None,
    stops: Stops = None,
    map_file: Annotated[
        Path | None,
        Option("--map", help="Default: beside --out, ending in .html.", metavar="FILE.html"),
    ] = None,
    model: Annotated[
        Path | None,
        Option(help="From `shunlu safety train deviation`. Default: rules.", metavar="DIR"),
    ] = None,
    chat: Chat = None,
    calls: Calls = None,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Watch the trips in a table of points, and write their alerts and a map of them."""
    from shunlu.config import load_settings
    from shunlu.roads.network import Roads
    from shunlu.safety.watch.files import write_alerts
    from shunlu.safety.watch.judge import MODEL_FAILED, Judge
    from shunlu.safety.watch.map_page import write_map
    from shunlu.settings import Settings
    from shunlu.zones import time_zone

    files = TripFiles(points, stops, chat, calls)
    page = _checked_outputs(out, map_file, files)
    settings = load_settings(Settings, config, {"datum": read.datum})
    network, learned = Roads.load(roads) if roads else None, _open(model) if model else None
    zone = read.timezone or (network.zone.key if network else "UTC")
    reading = read.options(zone, settings.datum)
    check_renames(reading)
    trips = files.read(reading, network)

    judge, failures = Judge(settings.safety.watch), 0
    with progress_bar("Watching trips", len(trips)) as advance:
        for trip in trips:
            failures += (
                MODEL_FAILED in judge.review(trip, network, learned, may_wait=False).fallbacks
            )
            advance()
    write_alerts(out, [alert for trip in trips for alert in trip.alerts], settings.datum)
    drawn = write_map(page, points.name, trips, network, time_zone(zone, "--timezone"))

    _print_counts(trips)
    if not network:
        echo("With no --roads, straight lines stood in for roads.")
    if failures:
        echo(f"The model failed on {failures:,} trips, which the rules judged.")
    echo(f"Wrote {out}, and drew {drawn:,} flagged trip{'s' * (drawn != 1)} in {page}.")


def _checked_outputs(out: Path, map_file: Path | None, inputs: TripFiles) -> Path:
    from shunlu.tables import check_output

    check_output(out)
    if map_file and map_file.suffix.lower() not in (".html", ".htm"):
        message = f"{map_file} must end in .html. It is the page to write; --roads is the map."
        raise InvalidInput("BAD_OUTPUT", message, "--map")
    if out.resolve() in {path.resolve() for path in inputs if path}:
        raise InvalidInput("BAD_OUTPUT", "must not be one of the input files.", "--out")
    unzipped = out.with_suffix("") if out.suffix.lower() == ".gz" else out
    return map_file or unzipped.with_suffix(".html")


def _open(folder: Path) -> "DeviationModel":
    from shunlu.models.folder import open_model
    from shunlu.safety.watch.deviation import DEVIATION, DeviationModel

    return DeviationModel(open_model(folder, DEVIATION))


def _print_counts(trips: Sequence["Trip"]) -> None:
    from shunlu.safety.watch.alerts import Kind

    alerts = Counter(alert.kind for trip in trips for alert in trip.alerts)
    flagged = Counter(kind for trip in trips for kind in {alert.kind for alert in trip.alerts})
    rows = [
        [kind, f"{alerts[kind]:,}", f"{flagged[kind]:,}", f"{flagged[kind] / len(trips):.1%}"]
        for kind in Kind
    ]
    print_table([["kind", "alerts", "trips", f"of {len(trips):,}"], *rows])
