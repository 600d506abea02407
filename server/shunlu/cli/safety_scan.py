import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, print_table, progress_bar

if TYPE_CHECKING:
    from shunlu.roads.network import Roads
    from shunlu.safety.watch.detector import AlertDetector
    from shunlu.safety.watch.trip import WatchedTrip
    from shunlu.tables import Column, ReadOptions

Points = Annotated[Path, Argument(help="A table of trip_id, time, lat, lng, and perhaps phone.")]
Chat = Annotated[Path | None, Option(help="trip_id, time, sender, text.", metavar="FILE")]
Calls = Annotated[
    Path | None, Option(help="trip_id, time, caller, duration_s, transcript.", metavar="FILE")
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
    config: options.Config = None

    def open(
        self, read: PlaceReadFlags, **other_files: Sequence["Column"]
    ) -> tuple["AlertDetector", "Roads | None", "ReadOptions"]:
        from shunlu.config import load_settings
        from shunlu.roads.network import Roads
        from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS
        from shunlu.safety.watch.detector import AlertDetector
        from shunlu.safety.watch.files import POINT_COLUMNS, STOP_COLUMNS
        from shunlu.settings import Settings

        settings = load_settings(Settings, self.config, {"datum": read.datum})
        roads = Roads.load(self.roads) if self.roads else None
        reading = read.options(roads.zone.key if roads else "UTC", settings.datum)
        files = {"points": POINT_COLUMNS, "stops": STOP_COLUMNS, **other_files}
        reading.check_renames(**files, chat=CHAT_COLUMNS, calls=CALL_COLUMNS)
        return AlertDetector(settings.safety.watch), roads, reading

    def read_trips(
        self, points: Path, reading: "ReadOptions", roads: "Roads | None"
    ) -> list["WatchedTrip"]:
        from shunlu.safety.training.conversations import Conversations
        from shunlu.safety.watch.files import check_on_map, read_trips

        trips, notes = read_trips(points, self.stops, reading)
        print_lines(notes)
        print_lines(check_on_map(trips, roads) if roads else [])
        conversations = Conversations(self.chat, self.calls, reading)
        conversations.check_shares_ids([trip.id for trip in trips])
        print_lines(conversations.notes)
        for trip in trips:
            trip.add_conversation(conversations.of(trip.id, math.inf))
        return trips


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
) -> None:
    """Watch the trips in a table of points, and write their alerts and a map of them."""
    from shunlu.models.folder import open_model
    from shunlu.safety.watch.detector import MODEL_FAILED
    from shunlu.safety.watch.deviation import DEVIATION, DeviationModel
    from shunlu.safety.watch.files import write_alerts
    from shunlu.safety.watch.map_page import write_map
    from shunlu.zones import time_zone

    page = _checked_outputs(out, map_file, [points, flags.stops, flags.chat, flags.calls])
    learned = DeviationModel(open_model(model, DEVIATION)) if model else None
    detector, roads, reading = flags.open(read)
    trips, failures = flags.read_trips(points, reading, roads), 0
    with progress_bar("Watching trips", len(trips)) as advance:
        for trip in trips:
            detection = detector.detect(trip, roads, learned, may_wait=False)
            failures += MODEL_FAILED in detection.fallbacks
            advance()
    write_alerts(out, [alert for trip in trips for alert in trip.alerts], reading.datum)
    drawn = write_map(page, points.name, trips, roads, time_zone(reading.timezone, "--timezone"))

    _print_counts(trips)
    if not roads:
        echo("With no --roads, straight lines stood in for roads.")
    if failures:
        echo(f"The model failed on {failures:,} trips, for which the rules stood in.")
    echo(f"Wrote {out}, and drew {drawn:,} flagged {'trip' if drawn == 1 else 'trips'} in {page}.")


def _checked_outputs(out: Path, map_file: Path | None, inputs: Sequence[Path | None]) -> Path:
    """Returns the path of the map page."""
    from shunlu.tables import check_output

    check_output(out)
    if map_file and map_file.suffix.lower() not in (".html", ".htm"):
        message = f"{map_file} must end in .html. It is the page to write; --roads is the map."
        raise InvalidInput("BAD_OUTPUT", message, "--map")
    if out.resolve() in {path.resolve() for path in inputs if path}:
        raise InvalidInput("BAD_OUTPUT", "must not be one of the input files.", "--out")
    unzipped = out.with_suffix("") if out.suffix.lower() == ".gz" else out
    return map_file or unzipped.with_suffix(".html")


def _print_counts(trips: Sequence["WatchedTrip"]) -> None:
    from shunlu.safety.watch.alerts import AlertKind

    alerts = Counter(alert.kind for trip in trips for alert in trip.alerts)
    flagged = Counter(kind for trip in trips for kind in {alert.kind for alert in trip.alerts})
    rows = [
        [kind, f"{alerts[kind]:,}", f"{flagged[kind]:,}", f"{flagged[kind] / len(trips):.1%}"]
        for kind in AlertKind
    ]
    print_table([["kind", "alerts", "trips", f"of {len(trips):,}"], *rows])
