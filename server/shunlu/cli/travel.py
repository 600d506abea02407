import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags, saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.travel_flags import ActionNames, Actions, TravelTrainFlags, action_names
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, print_table, progress_bar

if TYPE_CHECKING:
    from shunlu.learning.promotion import Holdout

app = typer.Typer(no_args_is_help=True, help="Recommend destinations and travel products.")


@app.command()
@option_groups
def train(
    actions: Actions, to: DestinationFlags, flags: TravelTrainFlags, read: PlaceReadFlags
) -> None:
    """Train recall and ranking on a whole log of actions."""
    from shunlu.learning.promotion import training_period
    from shunlu.travel.training import evaluation, pipeline
    from shunlu.travel.training.log_summary import describe_log, missing_signals

    log, training = flags.load(actions, read.options())
    print_lines(describe_log(log))
    with progress_bar("Training"):
        model, notes = pipeline.train(log, training)
    print_lines(notes)

    def holdouts() -> Iterator["Holdout"]:
        echo("Training a second time, on the first 80% of the log, to test on the rest.")
        try:
            with progress_bar("Testing"):
                tested, _ = pipeline.train(evaluation.training_part(log), training)
                yield evaluation.holdout(log, tested, training.settings)
        except InvalidInput as error:
            if error.reason != "NO_EXAMPLES":
                raise
            echo(f"The log is too short to test, so the model is promoted untested. {error}")

    period = training_period([each.time_s for _, each in log.entries])
    data = {**log.counts, "lacks": missing_signals(log), **period}
    saved_to(to.out, to.models, to.promote).save(model.artifact(data), holdouts=holdouts())


@app.command()
@option_groups
def evaluate(
    actions: Actions, out: options.OutFolder, flags: TravelTrainFlags, read: PlaceReadFlags
) -> None:
    """Train on the first 80% of a log, and measure Recall@10 on the rest."""
    from shunlu.travel.training import evaluation, pipeline
    from shunlu.travel.training.log_summary import describe_log, missing_signals
    from shunlu.travel.training.report import write_report

    if out.exists() and not out.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file, and must be a folder.", "--out")
    log, training = flags.load(actions, read.options())
    print_lines(summary := describe_log(log))
    with progress_bar("Training"):
        model, notes = pipeline.train(evaluation.training_part(log), training)
    with progress_bar("Testing"):
        result = evaluation.evaluate(log, model, training.settings)
    title = f"Recommendations on {actions.name}"
    about = {"ranker": model.parameters.ranker, "counts": log.counts, "lacks": missing_signals(log)}
    table, findings = write_report(result, out, title, [*summary, *notes], about)
    print_lines([*notes, ""])
    print_table(table)
    print_lines(["", *findings, f"Wrote report.html and report.json in {out}."])


@app.command()
@option_groups
def catalogue(
    items: Annotated[Path, Argument(help="The whole new catalogue.")],
    model: Annotated[Path, Option(help="A model's folder, as models/travel/3.", metavar="DIR")],
    to: DestinationFlags,
    read: PlaceReadFlags,
) -> None:
    """Give a trained model a new catalogue, without training it again."""
    from shunlu.models.folder import open_model
    from shunlu.travel.catalogue import Catalogue
    from shunlu.travel.model import KIND, load_model
    from shunlu.travel.training.items import ITEM_COLUMNS, read_items
    from shunlu.travel.training.update_catalogue import update_catalogue

    reading = read.options()
    reading.check_renames(items=ITEM_COLUMNS)
    listed, notes = read_items(items, reading)
    version = open_model(model, KIND)
    old = load_model(version)
    new = sum(item.id not in old.recall.catalogue.rows for item in listed)
    gone = len(old.recall.catalogue) + new - len(listed)
    print_lines([*notes, f"{len(listed):,} items: {new:,} are new, and {gone:,} have gone."])
    saved_to(to.out, to.models, to.promote).save(
        update_catalogue(old, Catalogue(listed)).artifact(version.manifest.data)
    )


@app.command()
@option_groups
def compare(
    actions: Actions,
    experiment: Annotated[str, Option(help="An experiment on the scene travel.", metavar="NAME")],
    logs: Annotated[Path, Option(help="The server's logs.", metavar="DIR")] = Path(
        "shunlu-state/logs"
    ),
    action: ActionNames = None,
    *,
    read: ReadFlags,
) -> None:
    """Give each arm's lift in clicks and purchases, from a log of actions."""
    from shunlu.experiments.analysis import interval_note
    from shunlu.experiments.running import logged_experiment
    from shunlu.travel.training.lifts import lifts_table
    from shunlu.travel.training.log import COLUMNS, read_log
    from shunlu.travel.training.log_summary import describe_log

    reading = read.options()
    reading.check_renames(actions=COLUMNS)
    design = logged_experiment(logs, experiment)
    log = read_log(actions, None, reading, action_names(action))
    print_lines([*describe_log(log), ""])
    print_table(lifts_table(log, design))
    echo(interval_note(len(design.arms)))


@app.command()
def simulate(
    out: options.OutFolder,
    users: Annotated[int, Option(min=10, max=100_000, help="The number of users.")] = 300,
    items: Annotated[int, Option(min=24, max=1_000_000, help="The number of items.")] = 600,
    days: Annotated[int, Option(min=14, max=1_000, help="The log's length, up to today.")] = 120,
    seed: options.Seed = 0,
) -> None:
    """Write a simulated shop's actions.csv and items.csv, to try the other commands on."""
    from shunlu.simulator.travel import TravelShop
    from shunlu.tables import write_table

    shop = TravelShop(items, seed)
    write_table(out / "items.csv", shop.items)
    write_table(out / "actions.csv", shop.actions(users, days, time.time()))
    echo(f"Wrote simulated actions.csv and items.csv in {out}.")
