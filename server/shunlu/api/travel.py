"""Trains, tests and updates the travel recommender. See docs/travel.md."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import (
    ModelLike,
    Result,
    TableResult,
    TrainedModel,
    copying_reports,
    version_of,
)
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_choice,
    check_seed,
    names_of,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.learning.promotion import Holdout
    from shunlu.tables import TableSource
    from shunlu.travel.training.log import ActionLog
    from shunlu.travel.training.pipeline import TravelTrainOptions

Names = Mapping[str, Sequence[str]]
"""Each of our names has a list of the user's, or one text with commas between them."""


def train_travel(
    actions: TableLike,
    *,
    items: "TableLike | None" = None,
    action: Names | None = None,
    ranker: Literal["network", "trees"] | None = None,
    step: Names | None = None,
    grid: Literal["weeks", "years"] = "weeks",
    holidays: "TableLike | None" = None,
    config: PathName | None = None,
    seed: int = 0,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Trains recall and ranking on a whole log of actions.

    `items` is the catalogue, and by default the items of the log. `action` gives your names for
    actions, as {"buy": ["4"]}, and `step` the actions of a funnel's steps, as {"micro": ["cart"]}.
    With `promote`, a second model is trained on the first 80% of the log, and tested on the rest.
    """
    from shunlu.learning.importance import importance_line
    from shunlu.learning.promotion import training_period
    from shunlu.travel.training import pipeline
    from shunlu.travel.training.log_summary import describe_log, missing_signals
    from shunlu.travel.training.report import write_training_report

    run, source = Run(**options), source_of(actions, "actions")
    to = Destination(run, out, models, promote)
    training = _training(run, ranker, step, grid, holidays, config, seed)
    log = _log(run, source, items, action)
    run.say_lines(summary := describe_log(log))
    with run.progress("Training"):
        model, notes = pipeline.train(log, training)
    run.say_lines([*notes, importance_line(model.summary.importance)])

    period = training_period([each.time_s for _, each in log.entries])
    artifact = model.artifact({**log.counts, "lacks": missing_signals(log), **period}, run.columns)
    title = f"The travel model of {source.name}"
    write_reports = partial(write_training_report, artifact.manifest, title, [*summary, *notes])
    to.save(artifact, write_reports, holdouts=_holdouts(run, log, training))
    return TrainedModel(run, artifact, write_reports)


def evaluate_travel(
    actions: TableLike,
    *,
    items: "TableLike | None" = None,
    action: Names | None = None,
    ranker: Literal["network", "trees"] | None = None,
    step: Names | None = None,
    grid: Literal["weeks", "years"] = "weeks",
    holidays: "TableLike | None" = None,
    config: PathName | None = None,
    seed: int = 0,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Trains as `train_travel` does on the first 80% of a log, and measures Recall@10 on the rest.

    The result's `figures` have the recall of the model and of its baselines. `out` is a folder.
    """
    from shunlu.learning.importance import importance_line
    from shunlu.travel.training import evaluation, pipeline
    from shunlu.travel.training.log_summary import describe_log, missing_signals
    from shunlu.travel.training.report import write_report

    run, source, folder = Run(**options), source_of(actions, "actions"), path_of(out)
    if folder and folder.exists() and not folder.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file, and must be a folder.", "--out")
    training = _training(run, ranker, step, grid, holidays, config, seed)
    log = _log(run, source, items, action)
    run.say_lines(summary := describe_log(log))
    with run.progress("Training"):
        model, notes = pipeline.train(evaluation.training_part(log), training)
    with run.progress("Testing"):
        result = evaluation.evaluate(log, model, training.settings)
    title, importance = f"Recommendations on {source.name}", model.summary.importance
    about = {"ranker": model.parameters.ranker, "counts": log.counts, "lacks": missing_signals(log)}
    written = folder or run.scratch()
    table, findings = write_report(result, written, title, [*summary, *notes], about, importance)
    run.say_lines([*notes, importance_line(importance), ""])
    run.say_table(table)
    run.say_lines(["", *findings])
    if folder:
        run.say(f"Wrote report.html and report.json in {out}.")
    return Result(run, copying_reports(written / "report.html", written / "report.json"))


def update_travel_catalogue(
    items: TableLike,
    model: ModelLike,
    *,
    skip_checks: bool = False,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Gives a trained model a whole new catalogue, without training it again.

    It stops if the places, prices or topics that the model's catalogue had are absent, mostly blank
    or far out of range, unless `skip_checks` is set.
    """
    from shunlu.models.input_checks import check_inputs
    from shunlu.travel.catalogue import Catalogue
    from shunlu.travel.model import KIND, load_model
    from shunlu.travel.training.items import ITEM_COLUMNS, read_items
    from shunlu.travel.training.update_catalogue import catalogue_differences, update_catalogue

    run, source = Run(**options), source_of(items, "items")
    to = Destination(run, out, models, promote)
    version = version_of(model, KIND)
    reading = run.reading(remembered=version.manifest.columns)
    reading.check_renames(items=ITEM_COLUMNS)
    listed, notes = read_items(source, reading)
    old = load_model(version)
    if version.manifest.inputs:
        found = catalogue_differences(old.recall.catalogue.items, listed)
        notes += check_inputs(found, source, skip_checks=skip_checks)
    new = sum(item.id not in old.recall.catalogue.rows for item in listed)
    gone = len(old.recall.catalogue) + new - len(listed)
    run.say_lines([*notes, f"{len(listed):,} items: {new:,} are new, and {gone:,} have gone."])
    renamed = {
        f"items.{ours}": n for ours, n in reading.renames_in("items").items() if "." not in ours
    }
    artifact = update_catalogue(old, Catalogue(listed)).artifact(
        version.manifest.data, version.manifest.columns | renamed
    )
    to.save(artifact)
    return TrainedModel(run, artifact)


def compare_travel(
    actions: TableLike,
    *,
    experiment: str,
    logs: PathName = "shunlu-state/logs",
    action: Names | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Gives each arm's lift in clicks and purchases, from a log of actions.

    `experiment` names one on the scene `travel`, which a server has recorded in its `logs`.
    """
    from shunlu.experiments.analysis import interval_note
    from shunlu.experiments.running import logged_experiment
    from shunlu.tables import write_table
    from shunlu.travel.training.lifts import lift_columns, lifts_of, lifts_table
    from shunlu.travel.training.log import COLUMNS
    from shunlu.travel.training.log_summary import describe_log

    run = Run(**options)
    run.reading().check_renames(actions=COLUMNS)
    design = logged_experiment(path_of(logs), experiment)
    log = _log(run, source_of(actions, "actions"), None, action)
    run.say_lines([*describe_log(log), ""])
    lifts = lifts_of(log, design)
    run.say_table(lifts_table(lifts))
    run.say(interval_note(len(design.arms)))
    write_table(file := run.output(None), lift_columns(lifts))
    return TableResult(run, file)


def _training(
    run: Run,
    ranker: Literal["network", "trees"] | None,
    step: Names | None,
    grid: Literal["weeks", "years"],
    holidays: "TableLike | None",
    config: PathName | None,
    seed: int,
) -> "TravelTrainOptions":
    from shunlu.config import load_settings
    from shunlu.settings import Settings
    from shunlu.travel.calendar import Calendar
    from shunlu.travel.training.choices import funnel_steps, read_holidays
    from shunlu.travel.training.pipeline import TravelTrainOptions

    check_choice(ranker, ("network", "trees"), "--ranker")
    check_choice(grid, ("weeks", "years"), "--grid")
    check_seed(seed)
    reading, source = run.reading(), source_of(holidays, "holidays")
    days = read_holidays(source, reading) if source else frozenset()
    calendar = Calendar(reading.timezone, grid, days)
    settings = load_settings(Settings, path_of(config), {}).travel
    return TravelTrainOptions(ranker, calendar, funnel_steps(_listed(step)), settings, seed)


def _log(
    run: Run, actions: "TableSource", items: "TableLike | None", action: Names | None
) -> "ActionLog":
    from shunlu.travel.training.choices import action_names
    from shunlu.travel.training.log import read_log

    names = action_names(_listed(action))
    return read_log(actions, source_of(items, "items"), run.reading(), names)


def _listed(names: Names | None) -> dict[str, list[str]]:
    # A log often codes its actions as numbers.
    return {
        ours: [str(theirs)] if isinstance(theirs, int) else names_of(theirs)
        for ours, theirs in (names or {}).items()
    }


def _holdouts(run: Run, log: "ActionLog", training: "TravelTrainOptions") -> Iterator["Holdout"]:
    from shunlu.travel.training import evaluation, pipeline

    run.say("Training a second time, on the first 80% of the log, to test on the rest.")
    try:
        with run.progress("Testing"):
            tested, _ = pipeline.train(evaluation.training_part(log), training)
            yield evaluation.holdout(log, tested, training.settings)
    except InvalidInput as error:
        if error.reason != "NO_EXAMPLES":
            raise
        run.say(f"The log is too short to test, so the model is promoted untested. {error}")
