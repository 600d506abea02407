from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.publishing import publish
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.safety.training.results import SafetyTrainResult

Out = Annotated[Path | None, Option(help="Write the model and its report here.", metavar="DIR")]
Models = Annotated[Path | None, Option(help="Add it to this model repository.", metavar="DIR")]
Labels = Annotated[
    Path | None, Option(help="Tickets, or what `shunlu safety labels` wrote.", metavar="FILE")
]
Chat = Annotated[Path | None, Option(help="trip_id, time, sender, text.", metavar="FILE")]
Calls = Annotated[
    Path | None, Option(help="trip_id, time, caller, duration_s, transcript.", metavar="FILE")
]
SelfTraining = Annotated[
    bool, Option("--self-training", help="Also learn from sure positives among unlabelled rows.")
]
TestShare = Annotated[
    float, Option(min=0.01, max=0.9, help="The latest rows, which only test.", metavar="SHARE")
]


@option_groups
def train_risk(
    bookings: Annotated[Path, Argument(help="A row a booking, with what became of it.")],
    out: Out = None,
    models: Models = None,
    promote: options.Promote = False,
    labels: Labels = None,
    complete: Annotated[
        bool, Option("--complete", help="What has no label did not happen.")
    ] = False,
    chat: Chat = None,
    calls: Calls = None,
    features: Annotated[
        str | None,
        Option(help="Your own columns to use. Default: all but ids and times.", metavar="A,B"),
    ] = None,
    categorical: Annotated[str, Option(help="Numbers that are codes.", metavar="A,B")] = "",
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
    *,
    read: PlaceReadFlags,
) -> None:
    """Learn the chances of a cancellation, a complaint, an incident, a deal and a detour."""
    _check_destination(out, models, promote)
    from shunlu.safety.training import risk
    from shunlu.safety.training.risk_data import Choice, RiskFiles, read_risk_data
    from shunlu.safety.training.targets import Training

    reading = read.options("")
    own = None if features is None else options.names(features)
    choice = Choice(own, options.names(categorical), complete)
    training = Training(test_share, self_training)
    with progress_bar("Training"):
        data = read_risk_data(RiskFiles(bookings, labels, chat, calls), reading, choice, training)
        trained = risk.train_risk(data, training)
    if data.schema.names:
        trained.notes.append(f"AssessRisk needs the attributes {', '.join(data.schema.names)}.")
    _show(trained)
    _save(trained, out, models, promote)


@option_groups
def train_responsibility(
    cases: Annotated[Path, Argument(help="A row a cancellation or dispute, with its verdict.")],
    out: Out = None,
    models: Models = None,
    promote: options.Promote = False,
    positions: Annotated[
        Path | None, Option(help="trip_id, time, lat, lng, party.", metavar="FILE")
    ] = None,
    labels: Labels = None,
    chat: Chat = None,
    calls: Calls = None,
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Learn who is responsible for a cancellation or a dispute."""
    _check_destination(out, models, promote)
    from shunlu.config import load_settings
    from shunlu.safety.training import responsibility
    from shunlu.safety.training.dispute_data import DisputeFiles, read_dispute_data
    from shunlu.safety.training.targets import Training
    from shunlu.settings import Settings

    settings = load_settings(Settings, config, {}).safety.disputes
    reading = read.options("")
    with progress_bar("Training"):
        data = read_dispute_data(DisputeFiles(cases, positions, labels, chat, calls), reading)
        training = Training(test_share, self_training)
        trained = responsibility.train_responsibility(data, training, settings)
    _show(trained)
    if promote and responsibility.loses_to_rules(trained):
        echo("It is clearly worse than the rules, so --promote does not apply.")
        promote = False
    _save(trained, out, models, promote)


def _check_destination(out: Path | None, models: Path | None, promote: bool) -> None:
    from shunlu.models.folder import check_model_output

    if not (out or models):
        raise InvalidInput("BAD_OUTPUT", "Give --out DIR, --models DIR, or both.")
    if promote and not models:
        raise InvalidInput("BAD_OUTPUT", "needs --models DIR.", "--promote")
    if out:
        check_model_output(out)


def _show(trained: "SafetyTrainResult") -> None:
    print_lines([*trained.notes, trained.caption])
    print_table(trained.table)


def _save(
    trained: "SafetyTrainResult", out: Path | None, models: Path | None, promote: bool
) -> None:
    from shunlu.models.folder import saving_model

    if out:
        with saving_model(out, trained.artifact) as folder:
            trained.write_reports(folder)
        echo(f"Wrote the model and its report.html to {out}.")
    if models:
        publish(models, trained.artifact.manifest.kind, trained.artifact, promote)
