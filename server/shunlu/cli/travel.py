import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli import travel_flags as flags
from shunlu.cli.option_groups import option_groups
from shunlu.cli.publishing import publish
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.travel.model import TravelModel

app = typer.Typer(no_args_is_help=True, help="Recommend destinations and travel products.")


@app.command()
@option_groups
def train(
    actions: flags.Actions,
    items: flags.Items = None,
    out: flags.Out = None,
    models: flags.Models = None,
    promote: options.Promote = False,
    ranker: flags.Ranker = None,
    step: flags.Step = None,
    grid: flags.Grid = "weeks",
    holidays: flags.Holidays = None,
    config: options.Config = None,
    seed: flags.Seed = 0,
    action: flags.Spellings = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Learn recall and ranking from a whole log of actions."""
    from shunlu.travel.training import pipeline, signals
    from shunlu.travel.training.log import read_log

    _check_destination(out, models, promote)
    reading = read.options()
    plan = flags.plan(reading, ranker, step, grid, holidays, config, seed)
    log = read_log(actions, items, reading, flags.spellings(action))
    print_lines(signals.describe(log))
    with progress_bar("Training"):
        model, notes = pipeline.train(log, plan)
    print_lines(notes)
    _save(model, {**log.counts, "lacks": signals.lacking(log)}, out, models, promote)


@app.command()
@option_groups
def evaluate(
    actions: flags.Actions,
    out: options.OutFolder,
    items: flags.Items = None,
    ranker: flags.Ranker = None,
    step: flags.Step = None,
    grid: flags.Grid = "weeks",
    holidays: flags.Holidays = None,
    config: options.Config = None,
    seed: flags.Seed = 0,
    action: flags.Spellings = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Train on four fifths of a log, and measure what would be served on the last."""
    from shunlu.travel.training import evaluation, pipeline, signals
    from shunlu.travel.training.log import read_log
    from shunlu.travel.training.report import SERVED, Evaluation

    if out.exists() and not out.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file, and must be a folder.", "--out")
    reading = read.options()
    plan = flags.plan(reading, ranker, step, grid, holidays, config, seed)
    log = read_log(actions, items, reading, flags.spellings(action))
    print_lines(about_log := signals.describe(log))
    from_s = log.time_at(1 - evaluation.TEST_SHARE)
    with progress_bar("Training"):
        model, notes = pipeline.train(log.before(from_s), plan)
    with progress_bar("Predicting"):
        found = Evaluation(evaluation.evaluate(log, from_s, {SERVED: model}, plan.settings))
    about = {"ranker": model.parameters.ranker, "counts": log.counts, "lacks": signals.lacking(log)}
    found.write(out, f"Recommendations on {actions.name}", [*about_log, *notes], about)
    print_lines([*notes, ""])
    print_table(found.table())
    print_lines(["", *found.findings(), f"Wrote report.html and report.json in {out}."])


@app.command()
@option_groups
def catalogue(
    items: Annotated[Path, Argument(help="The whole new catalogue.")],
    model: Annotated[Path, Option(help="A model's folder, as models/travel/3.", metavar="DIR")],
    out: flags.Out = None,
    models: flags.Models = None,
    promote: options.Promote = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Give a trained model a new catalogue, without training it again."""
    from shunlu.models.folder import open_model
    from shunlu.travel.catalogue import Catalogue
    from shunlu.travel.model import KIND, load_model
    from shunlu.travel.training.items import ITEM_COLUMNS, read_items
    from shunlu.travel.training.restocking import with_catalogue

    _check_destination(out, models, promote)
    reading = read.options()
    reading.check_renames(items=ITEM_COLUMNS)
    listed, notes = read_items(items, reading)
    version = open_model(model, KIND)
    old = load_model(version)
    new = sum(item.id not in old.recall.catalogue.rows for item in listed)
    gone = len(old.recall.catalogue) + new - len(listed)
    print_lines([*notes, f"{len(listed):,} items: {new:,} are new, and {gone:,} have gone."])
    _save(with_catalogue(old, Catalogue(listed)), version.manifest.data, out, models, promote)


@app.command()
@option_groups
def compare(
    actions: flags.Actions,
    experiment: Annotated[str, Option(help="One on the scene travel.", metavar="NAME")],
    logs: Annotated[Path, Option(help="The server's logs.", metavar="DIR")] = Path(
        "shunlu-state/logs"
    ),
    action: flags.Spellings = None,
    *,
    read: ReadFlags,
) -> None:
    """Give each arm's lift in clicks and purchases, from a log of actions."""
    from shunlu.experiments.running import logged_experiment
    from shunlu.travel.training import signals
    from shunlu.travel.training.lifts import lifts_table
    from shunlu.travel.training.log import COLUMNS, read_log

    reading = read.options()
    reading.check_renames(actions=COLUMNS)
    design = logged_experiment(logs, experiment)
    log = read_log(actions, None, reading, flags.spellings(action))
    print_lines([*signals.describe(log), ""])
    print_table(lifts_table(log, design))


@app.command()
def simulate(
    out: options.OutFolder,
    users: Annotated[int, Option(min=10, max=100_000, help="How many act.")] = 300,
    items: Annotated[int, Option(min=24, max=1_000_000, help="In six cities.")] = 600,
    days: Annotated[int, Option(min=14, max=1_000, help="Up to today.")] = 120,
    seed: Annotated[int, Option(min=0, help="Each gives another shop.")] = 0,
) -> None:
    """Write a made-up shop's actions.csv and items.csv, to try the other commands on."""
    from shunlu.simulator.travel import TravelShop
    from shunlu.tables import write_table

    shop = TravelShop(items, seed)
    write_table(out / "items.csv", shop.items)
    write_table(out / "actions.csv", shop.actions(users, days, time.time()))
    echo(f"Wrote simulated actions.csv and items.csv in {out}.")


def _check_destination(out: Path | None, models: Path | None, promote: bool) -> None:
    from shunlu.models.folder import check_model_output

    if not models and (promote or not out):
        needed = "--promote needs --models DIR." if promote else "Give --out DIR or --models DIR."
        raise InvalidInput("BAD_SETTING", needed)
    if out:
        check_model_output(out)


def _save(
    model: "TravelModel", data: dict[str, Any], out: Path | None, models: Path | None, promote: bool
) -> None:
    from shunlu.models.folder import saving_model

    artifact = model.artifact(data)
    if out:
        with saving_model(out, artifact):
            pass
        echo(f"Wrote the model in {out}.")
    if models:
        publish(models, artifact.manifest.kind, artifact, promote)
