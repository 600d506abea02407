from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags, saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.safety_scan import Calls, Chat, Points, TripFlags
from shunlu.terminal import echo, print_lines, print_table, progress_bar

if TYPE_CHECKING:
    from shunlu.safety.training.results import SafetyTrainResult

LabelsFile = Annotated[
    Path | None, Option(help="Tickets, or what `shunlu safety labels` wrote.", metavar="FILE")
]
SelfTraining = Annotated[
    bool, Option("--self-training", help="Also learn from confident positives with no label.")
]
TestShare = Annotated[
    float, Option(min=0.01, max=0.9, help="The share of latest rows to test on.", metavar="SHARE")
]


@option_groups
def train_risk(
    bookings: Annotated[Path, Argument(help="One row per booking, with its outcomes.")],
    to: DestinationFlags,
    read: PlaceReadFlags,
    labels: LabelsFile = None,
    complete: Annotated[
        bool, Option("--complete", help="What has no label did not happen.")
    ] = False,
    chat: Chat = None,
    calls: Calls = None,
    features: Annotated[
        str | None,
        Option(help="Your own columns to use. Default: all but ids and times.", metavar="A,B"),
    ] = None,
    categorical: Annotated[str, Option(help="Numeric columns of categories.", metavar="A,B")] = "",
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
) -> None:
    """Learn the probabilities of a cancellation, complaint, incident, deal and detour."""
    from shunlu.safety.training import risk
    from shunlu.safety.training.risk_data import read_risk_data
    from shunlu.safety.training.tables import SideFiles

    side, reading = SideFiles(labels, chat, calls), read.options("")
    own, codes = None if features is None else options.names(features), options.names(categorical)
    with progress_bar("Training"):
        data = read_risk_data(bookings, side, reading, test_share, own, codes, complete)
        result = risk.train_risk(data, self_training=self_training)
    _finish(result, to)


@option_groups
def train_responsibility(
    cases: Annotated[Path, Argument(help="One row per cancellation or dispute, with its verdict.")],
    to: DestinationFlags,
    read: PlaceReadFlags,
    positions: Annotated[
        Path | None, Option(help="trip_id, time, lat, lng, party.", metavar="FILE")
    ] = None,
    labels: LabelsFile = None,
    chat: Chat = None,
    calls: Calls = None,
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
    config: options.Config = None,
) -> None:
    """Learn who is responsible for a cancellation or a dispute."""
    from shunlu.config import load_settings
    from shunlu.safety.training.dispute_data import read_dispute_data
    from shunlu.safety.training.responsibility import train_responsibility
    from shunlu.safety.training.tables import SideFiles
    from shunlu.settings import Settings

    settings = load_settings(Settings, config, {}).safety.disputes
    with progress_bar("Training"):
        data = read_dispute_data(cases, SideFiles(labels, chat, calls, positions), read.options(""))
        result = train_responsibility(data, settings, test_share, self_training=self_training)
    _finish(result, to)


@option_groups
def train_deviation(
    points: Points,
    labels: Annotated[
        Path, Option(help="trip_id, outcome, happened, and perhaps source.", metavar="FILE")
    ],
    flags: TripFlags,
    to: DestinationFlags,
    read: PlaceReadFlags,
    generation: Annotated[
        Literal["trees", "network"], Option(help="LightGBM, or the sequence network.")
    ] = "trees",
    self_training: SelfTraining = False,
    alert_rate: Annotated[
        float | None,
        Option(min=1e-6, max=1, help="The share of trips to alert on. Default: the rules' share."),
    ] = None,
) -> None:
    """Learn to detect route deviations from GPS traces and labels."""
    from shunlu.learning.deep import require_torch
    from shunlu.safety.training.deviation.examples import example_of, with_labels
    from shunlu.safety.training.deviation.trainer import train_deviation
    from shunlu.safety.training.labels import LABEL_COLUMNS, read_labels

    if generation == "network":
        require_torch("the sequence network")
    detector, roads, reading = flags.open(read, labels=LABEL_COLUMNS)
    given, notes = read_labels(labels, reading)
    print_lines(notes)
    trips, examples = flags.read_trips(points, reading, roads), []
    if unknown := {label.trip_id for label in given} - {trip.id for trip in trips}:
        echo(f"Labelled, but with no points: {len(unknown):,} trips, such as {min(unknown)!r}.")
    with progress_bar("Watching trips", len(trips)) as advance:
        for trip in trips:
            examples.append(example_of(trip, detector, roads))
            advance()
    result = train_deviation(
        with_labels(examples, given), generation, self_training=self_training, alert_rate=alert_rate
    )
    _finish(result, to)


def _finish(result: "SafetyTrainResult", to: DestinationFlags) -> None:
    print_lines(result.notes)
    print_table(result.table)
    print_lines([*result.objections, result.verdict])
    saved_to(to.out, to.models, to.promote).save(
        result.artifact,
        result.write_reports,
        holdouts=result.holdouts,
        objections=result.objections,
    )
