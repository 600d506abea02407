"""Learns to rank: imports logs, trains rankers and compares them. See docs/ranking.md."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

from shunlu.api.destination import Destination
from shunlu.api.market import SceneName
from shunlu.api.results import Result, TrainedModel
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_choice,
    check_page,
    check_seed,
    names_of,
    path_of,
    source_of,
)
from shunlu.config import load_settings
from shunlu.errors import InvalidInput, attempt
from shunlu.events.folder import RESPONSES, LogFolder
from shunlu.matching.ranking.rules import RULES, ScoringRule
from shunlu.matching.settings import RIDER_SIDE
from shunlu.models.repository import Repository
from shunlu.settings import Settings

if TYPE_CHECKING:
    from shunlu.matching.training.pipeline import SceneJob, SceneResult

SCENES = (*get_args(SceneName), RIDER_SIDE)


def import_logs(
    table: TableLike,
    *,
    out: PathName,
    roads: PathName | None = None,
    scene: SceneName = "one_off",
    features: Sequence[str] | None = None,
    config: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds a table, with a row for each order that a driver was shown, to the folder of logs `out`.

    `features` are the further columns to keep as attributes, by default all. With `roads`, each
    pair's features are computed from its places.
    """
    from shunlu.app import matcher_in_memory
    from shunlu.matching.items import Scene
    from shunlu.matching.training import further_columns as further
    from shunlu.matching.training.importing import COLUMNS, Importer, place_columns_of
    from shunlu.roads.live import check_timezone
    from shunlu.roads.network import Roads
    from shunlu.tables import Rows, Source
    from shunlu.tables.formats import content_digest
    from shunlu.zones import time_zone

    run = Run(**options)
    check_choice(scene, get_args(SceneName), "--scene")
    settings = load_settings(Settings, path_of(config), {"datum": run.datum})
    network = Roads.load(path_of(roads)) if roads else None
    if network:
        check_timezone(settings.timezone, network)
        zone = network.zone
    elif settings.timezone:
        zone = time_zone(settings.timezone)
    elif run.timezone:
        zone = time_zone(run.timezone, "--timezone")
    else:
        message = "is needed without --roads or the setting `timezone`, to know the local hour."
        raise InvalidInput("BAD_SETTING", message, "--timezone")
    columns = [*COLUMNS, *(place_columns_of(Scene(scene)) if network else ())]
    reading, given = run.reading(zone.key, settings.datum), source_of(table, "table")
    reading.check_renames(logs=[*columns, *further.renamed_columns(reading)])
    source = Source(given, "logs", columns, reading)
    own = further.further_columns(source, columns, None if features is None else names_of(features))
    rows = Rows(source, [*columns, *own])
    names = further.feature_names_of(rows.table, own)
    attributes = further.attributes_by_party(rows.table, names)
    matcher = matcher_in_memory(settings, network) if network else None
    if isinstance(given, Path) and (given.is_file() or given.is_dir()):
        digest = content_digest(given)
    else:  # A pipe cannot be read a second time, so its requests' ids name it.
        digest = sha256("\n".join(rows.table.texts("request_id")).encode()).hexdigest()
    importer = Importer(rows, Scene(scene), zone, matcher, attributes)
    with run.progress("Importing", len(rows)) as advance:
        requests, sorted_by = importer.write(
            LogFolder(path_of(out)), f"imported-{digest[:16]}", advance
        )
    run.say_lines([*rows.summary(), *rows.table.left_out()])
    if names:
        run.say(
            f"Further columns are the attributes {', '.join(names.values())}. A ranker that learns "
            "from them needs them from your backend too; --features chooses among them."
        )
    shown, noun = len(rows) - len(rows.table.problems), "request" if requests == 1 else "requests"
    run.say(f"Wrote {out}: {shown:,} shown orders in {requests:,} {noun}.")
    if not (network or settings.timezone) and zone.key != "UTC":
        run.say(
            f"The feature `hour` is in {zone.key}. With --no-map, serve with --timezone {zone.key}."
        )
    if sorted_by:
        run.say(
            f"The rows are sorted by {sorted_by} and have no position, so each request's are "
            "shuffled. Give a position column to correct for position bias."
        )
    elif not rows.table.has("position"):
        run.say("With no position column, a request's rows count as shown in the table's order.")
    return Result(run)


def train_ranker(
    logs: PathName,
    *,
    scene: str = "one_off",
    ranker: str = "gbdt",
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    models: PathName | None = None,
    out: PathName | None = None,
    promote: bool = False,
    complete: bool = False,
    seed: int = 0,
    config: PathName | None = None,
    **options: Unpack[Options],
) -> TrainedModel:
    """Trains one scene's ranker on a folder of logs, and tests it against the rule.

    It learns from every logged feature and attribute but those in `exclude`. `categorical` are the
    attributes whose numbers are categories. With `complete`, every outcome has been reported.
    """
    check_choice(scene, SCENES, "--scene")
    return train_rankers(
        logs,
        scenes=[scene],
        ranker=ranker,
        exclude=exclude,
        categorical=categorical,
        models=models,
        out=out,
        promote=promote,
        complete=complete,
        seed=seed,
        config=config,
        **options,
    )[scene]


def train_rankers(
    logs: PathName,
    *,
    scenes: Sequence[str] = (),
    ranker: str = "gbdt",
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    models: PathName | None = None,
    out: PathName | None = None,
    promote: bool = False,
    complete: bool = False,
    seed: int = 0,
    config: PathName | None = None,
    ray: str | None = None,
    **options: Unpack[Options],
) -> dict[str, TrainedModel]:
    """Does what `train_ranker` does for each of `scenes`, or for "all", here or on Ray.

    A scene that fails stops no other, and the error is raised at the end.
    """
    from shunlu.events.portable import PortableLogs
    from shunlu.matching.training.attributes import FeatureChoice
    from shunlu.matching.training.examples import FeatureSource
    from shunlu.matching.training.pipeline import SceneJob, train_scenes
    from shunlu.matching.training.rankers import select_rankers
    from shunlu.tasks import tasks_on

    run = Run(**options)
    check_seed(seed)
    (ranker,) = select_rankers([ranker])
    scenes = list(dict.fromkeys(names_of(scenes))) or ["one_off"]
    if unknown := [name for name in scenes if name not in (*SCENES, "all")]:
        message = f"{unknown[0]!r} is none of {', '.join(SCENES)} and all."
        raise InvalidInput("BAD_SETTING", message, "--scene")
    if out and (len(scenes) > 1 or "all" in scenes):
        raise InvalidInput("BAD_OUTPUT", "holds one model, so it takes one --scene.", "--out")
    rules, choice = _rules(config), FeatureChoice(names_of(exclude), names_of(categorical))
    to = Destination(run, out, models, promote)
    trained, untrained, unpromoted = dict[str, TrainedModel](), list[str](), list[str]()
    with tasks_on(ray) as tasks, run.progress(f"Training {ranker}"):
        reader = PortableLogs(path_of(logs), complete=complete)
        source = (
            FeatureSource.of(reader, Repository(to.models))
            if to.models
            else FeatureSource(reader, [])
        )
        if "all" in scenes:
            shown = reader.columns("SELECT DISTINCT scene FROM outcomes WHERE shown")["scene"]
            scenes = sorted({*shown} & {*SCENES}) or ["one_off"]
        if not source.profiles:
            run.say(
                "To learn from drivers' habits too, first run `shunlu profiles build --promote`."
            )
        jobs = [SceneJob(name, ranker, rules[name], seed, choice) for name in scenes]
        for job, result in zip(jobs, train_scenes(source, jobs, tasks), strict=True):
            if len(jobs) > 1:
                run.say(f"\nThe scene {job.scene}:")
            saved = (
                result if isinstance(result, InvalidInput) else attempt(_save, run, result, job, to)
            )
            if isinstance(saved, TrainedModel):
                trained[job.scene] = saved
            elif len(jobs) == 1:
                raise saved
            else:
                run.say(saved)
                (untrained if saved is result else unpromoted).append(job.scene)
    failures = [
        f"No ranker could be {what} for {', '.join(names)}."
        for what, names in (("trained", untrained), ("promoted", unpromoted))
        if names
    ]
    if failures:
        raise InvalidInput("NOT_TRAINED" if untrained else "NOT_PROMOTED", " ".join(failures))
    return trained


def compare_rankers(
    data: TableLike,
    *,
    rankers: Sequence[str] = (),
    scene: str = "one_off",
    models: PathName | None = None,
    complete: bool = False,
    config: PathName | None = None,
    group: str = "group",
    label: str = "label",
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    exclude: Sequence[str] = (),
    time: str | None = None,
    position: str | None = None,
    test: "TableLike | None" = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Trains every ranker on earlier requests, and compares them on later ones.

    `data` is a folder of logs, or a table with a `group`, a `label` from 0 and `features`, which is
    split by `time` or else tested on `test`. `out` is a page for the report.
    """
    from shunlu.events.logs import LogReader
    from shunlu.learning.report import Report
    from shunlu.learning.selection import torch_notes
    from shunlu.matching.training import comparison
    from shunlu.matching.training.attributes import FeatureChoice
    from shunlu.matching.training.examples import FeatureSource, read_logged_data
    from shunlu.matching.training.leaks import suspected_leaks
    from shunlu.matching.training.pipeline import channel_recall
    from shunlu.matching.training.plain_table import RankingColumns, read_split
    from shunlu.matching.training.rankers import RANKERS, select_rankers

    run, given = Run(**options), source_of(data, "data")
    check_page(out)
    check_choice(scene, SCENES, "--scene")
    names = select_rankers(names_of(rankers))
    title = f"Rankers on {(given.resolve() if isinstance(given, Path) else given).name}"
    baselines, recall = {}, {}
    if isinstance(given, Path) and _is_logs(given):
        if test is not None or features or time or position or run.columns:
            raise InvalidInput("BAD_SETTING", f"{given} is a folder of logs, not a plain table.")
        logs = LogReader(given, complete=complete)
        source = FeatureSource.of(logs, Repository(path_of(models)) if models else None)
        choice = FeatureChoice(names_of(exclude), names_of(categorical))
        logged, rule = read_logged_data(source, scene, choice), _rules(config)[scene]
        split, notes, leaks = logged.split, logged.notes_with(rule), logged.leaks
        baselines["rule"], recall = logged.rule_scores(rule), channel_recall(logged)
        title += " (simulated)" if logs.simulated else ""
    elif exclude:
        raise InvalidInput("BAD_SETTING", "is for logs. A table takes --features.", "--exclude")
    else:
        roles = RankingColumns(
            group=group,
            label=label,
            features=names_of(features),
            categorical=names_of(categorical),
            time=time,
            position=position,
            reading=run.reading(),
        )
        split, notes = read_split(given, roles, source_of(test, "test"))
        leaks = suspected_leaks(split.train)
    notes += [*leaks, *torch_notes(RANKERS)]
    run.say_lines(notes)
    with run.progress("Training", len(names)) as advance:
        compared = comparison.compare(split, names, baselines, advance=advance)
    run.say_lines(compared.lines())
    shares = [(name, f"{share:.0%}") for name, share in recall.items()]
    meaning = "The share of the test set's accepted items that each recall channel had found:"
    if shares:
        run.say_lines([meaning, *(f"  {name:<17}{share}" for name, share in shares)])
    # A leak makes every figure too good, so no ranker is recommended.
    verdict = leaks[0] if leaks else compared.verdict()
    run.say(verdict)

    def write_reports(folder: Path) -> None:
        report = Report(title, verdict)
        report.text(*notes)
        compared.add_to(report)
        if shares:
            report.heading("Recall channels")
            report.text(meaning)
            report.table([["Channel", "Recall"], *shares])
        report.save(folder, compared.figures())

    result = Result(run, write_reports)
    if out:
        result.write_report(out)
    return result


def _save(run: Run, result: "SceneResult", job: "SceneJob", to: Destination) -> TrainedModel:
    """Says the test figures, and saves the ranker through the promotion gate."""
    from shunlu.matching.training import report
    from shunlu.matching.training.pipeline import holdout_of

    manifest, data = result.artifact.manifest, result.data
    holdout = holdout_of(data, result.test_scores, job.rule)
    notes = [*data.notes_with(job.rule), *report.notes_of(manifest)]
    verdict = report.verdict(manifest, len(holdout.times_s))
    run.say_lines([*notes, *report.figure_lines(manifest), verdict])
    if not to.promote:
        run.say_lines(data.leaks)

    def write_reports(folder: Path) -> None:
        # A leak makes every figure too good.
        headline = next(iter(data.leaks), verdict)
        report.training_report(manifest, headline, notes).save(folder, manifest.metrics)

    to.save(
        result.artifact, write_reports, name=job.scene, holdouts=[holdout], objections=data.leaks
    )
    return TrainedModel(run, result.artifact, write_reports)


def _is_logs(path: Path) -> bool:
    # A table may be a folder too, of Parquet parts.
    has_parts = any(path.glob("*.parquet")) or any(path.glob("*=*/"))
    return (path / RESPONSES).is_dir() or (path.is_dir() and not has_parts)


def _rules(config: PathName | None) -> dict[str, ScoringRule]:
    by_scene = load_settings(Settings, path_of(config), {}).matching.ranking()
    return {scene: RULES[settings.rule] for scene, settings in by_scene.items()}
