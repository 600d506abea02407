from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.publishing import publish
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.safety_scan import AnyRoads, Points, Stops, TripFiles, check_renames
from shunlu.cli.safety_train import Calls, Chat
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput


@option_groups
def train_deviation(
    points: Points,
    labels: Annotated[
        Path, Option(help="trip_id, outcome, happened, and perhaps source.", metavar="FILE")
    ],
    roads: AnyRoads = None,
    stops: Stops = None,
    chat: Chat = None,
    calls: Calls = None,
    generation: Annotated[
        Literal["trees", "network"], Option(help="LightGBM, or the sequence network.")
    ] = "trees",
    self_training: Annotated[
        bool, Option("--self-training", help="Take the surest unlabelled trips for deviations.")
    ] = False,
    alert_rate: Annotated[
        float | None,
        Option(min=1e-6, max=1, help="The share of trips to alert on. Default: the rules'."),
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for the model.", metavar="DIR")] = None,
    models: Annotated[Path | None, Option(help="The model repository.", metavar="DIR")] = None,
    promote: options.Promote = False,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Fit the model that judges deviations, from traces and labels, and test it."""
    from shunlu.config import load_settings
    from shunlu.learning.deep import require_torch
    from shunlu.models.folder import check_model_output, saving_model
    from shunlu.roads.network import Roads
    from shunlu.safety.training.deviation.cases import case_of, labelled
    from shunlu.safety.training.deviation.trainer import train
    from shunlu.safety.training.labels import LABEL_COLUMNS, read_labels
    from shunlu.safety.watch.deviation import DEVIATION
    from shunlu.safety.watch.judge import Judge
    from shunlu.settings import Settings

    if not (out or models) or (promote and not models):
        raise InvalidInput("BAD_OUTPUT", "Give --out DIR, --models DIR [--promote], or both.")
    if out:
        check_model_output(out)
    if generation == "network":
        require_torch("the sequence network")
    settings = load_settings(Settings, config, {"datum": read.datum})
    network = Roads.load(roads) if roads else None
    zone = read.timezone or (network.zone.key if network else "UTC")
    reading = read.options(zone, settings.datum)
    check_renames(reading, labels=LABEL_COLUMNS)
    verdicts, lines = read_labels(labels, reading)
    print_lines(lines)
    trips = TripFiles(points, stops, chat, calls).read(reading, network)
    if strangers := {label.trip_id for label in verdicts} - {trip.id for trip in trips}:
        echo(f"Labelled, but with no points: {len(strangers):,} trips, such as {min(strangers)!r}.")

    judge, cases = Judge(settings.safety.watch), []
    with progress_bar("Watching trips", len(trips)) as advance:
        for trip in trips:
            cases.append(case_of(trip, judge, network))
            advance()
    artifact, comparison = train(
        labelled(cases, verdicts), generation, self_training=self_training, alert_rate=alert_rate
    )

    about = (
        "Fitted to {trips:,} trips: {labelled:,} labelled, {tickets:,} with a ticket, and "
        "{guessed:,} guessed by self-training. Tested on the {tested:,} latest labelled trips."
    ).format(**artifact.manifest.data)
    echo(about)
    print_table(comparison.rows(generation))
    echo(comparison.verdict())
    if out:
        with saving_model(out, artifact) as folder:
            comparison.report(generation, about).write(folder / "report.html")
        echo(f"Wrote the model and report.html in {out}.")
    if models:
        publish(models, DEVIATION, artifact, promote)
