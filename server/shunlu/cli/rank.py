from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.errors import InvalidInput, attempt
from shunlu.terminal import echo, print_lines, progress_bar

if TYPE_CHECKING:
    from shunlu.api.destination import Destination
    from shunlu.matching.ranking.rules import ScoringRule
    from shunlu.matching.training.pipeline import SceneJob, SceneResult

app = typer.Typer(help="Train and compare rankers.", no_args_is_help=True)

_TABLE = "A plain table"
_SCENES = (*get_args(options.SceneName), "rider_side")

Scene = Annotated[Literal[options.SceneName, "rider_side"], Option(help="The scene to learn from.")]


@app.command()
def train(
    logs: options.Logs,
    models: options.Repository,
    ranker: Annotated[
        str,
        Option(help="lr, gbdt, gbdt-lr, lambdarank, leaf-deep, deepfm or funnel.", metavar="NAME"),
    ] = "gbdt",
    scene: Annotated[
        list[str] | None,
        Option(
            help=f"The scenes to learn from: {', '.join(_SCENES)}, several of them, or all. "
            "Default: one_off.",
            metavar="NAME",
        ),
    ] = None,
    promote: options.Promote = False,
    complete: options.Complete = False,
    seed: options.Seed = 0,
    config: options.Config = None,
    ray: options.Ray = None,
) -> None:
    """Train a ranker for each scene, test it against the rule, and add it to the repository."""
    from shunlu.events.portable import PortableLogs
    from shunlu.matching.training.examples import FeatureSource
    from shunlu.matching.training.pipeline import SceneJob, train_scenes
    from shunlu.matching.training.rankers import select_rankers
    from shunlu.models.repository import Repository
    from shunlu.tasks import tasks_on

    (ranker,) = select_rankers([ranker])
    scenes = list(dict.fromkeys(options.names(",".join(scene or [])))) or ["one_off"]
    if unknown := [name for name in scenes if name not in (*_SCENES, "all")]:
        message = f"{unknown[0]!r} is none of {', '.join(_SCENES)} and all."
        raise InvalidInput("BAD_SETTING", message, "--scene")
    rules = {name: _rule(config, name) for name in _SCENES}
    to = saved_to(None, models, promote)
    untrained, unpromoted = list[str](), list[str]()
    with tasks_on(ray) as tasks, progress_bar(f"Training {ranker}"):
        source = FeatureSource.of(PortableLogs(logs, complete=complete), Repository(models))
        if "all" in scenes:
            shown = source.logs.columns("SELECT DISTINCT scene FROM outcomes WHERE shown")["scene"]
            scenes = sorted({*shown} & {*_SCENES}) or ["one_off"]
        if not source.profiles:
            echo("To learn from drivers' habits too, first run `shunlu profiles build --promote`.")
        jobs = [SceneJob(name, ranker, rules[name], seed) for name in scenes]
        for job, result in zip(jobs, train_scenes(source, jobs, tasks), strict=True):
            if len(jobs) > 1:
                echo(f"\nThe scene {job.scene}:")
            error = result if isinstance(result, InvalidInput) else attempt(_save, result, job, to)
            if error:
                if len(jobs) == 1:
                    raise error
                echo(error)
                (untrained if error is result else unpromoted).append(job.scene)
    failures = [
        f"No ranker could be {what} for {', '.join(names)}."
        for what, names in (("trained", untrained), ("promoted", unpromoted))
        if names
    ]
    if failures:
        raise InvalidInput("NOT_TRAINED" if untrained else "NOT_PROMOTED", " ".join(failures))


def _save(result: "SceneResult", job: "SceneJob", to: "Destination") -> None:
    """Prints the test figures, and saves the ranker through the promotion gate."""
    from shunlu.learning.funnel import MATCHING
    from shunlu.learning.promotion import MIN_UNITS_FOR_INTERVAL
    from shunlu.matching.training.pipeline import holdout_of

    manifest, data = result.artifact.manifest, result.data
    print_lines(data.notes_with(job.rule))
    if grades := manifest.parameters.get("step_grades"):
        steps = " → ".join(MATCHING.steps[grade - 1] for grade in grades)
        echo(f"The logs' funnel is shown → {steps}. The score is the probability of the last step.")
    if manifest.parameters["log_odds_by_position"] is None:
        echo("There was too little data to correct for position bias.")
    requests = "simulated requests" if manifest.data["simulated"] else "requests"
    echo(
        f"NDCG@5 on the last 20% of the {requests}, without those that had no click, "
        "with 95% confidence intervals:"
    )
    for name in ("model", "rule", "gain"):
        ndcg = manifest.metrics[f"ndcg_at_5_{name}"]
        echo(f"  {name:<6}{ndcg['value']:7.3f}  ({ndcg['low']:.3f} to {ndcg['high']:.3f})")
    gain = manifest.metrics["ndcg_at_5_gain"]
    holdout = holdout_of(data, result.test_scores, job.rule)
    if len(holdout.times_s) < MIN_UNITS_FOR_INTERVAL:
        echo("Too few test requests had a click to compare the model with the rule.")
    elif gain["low"] <= 0 <= gain["high"]:
        echo("The test set shows no clear difference between the model and the rule.")
    else:
        echo(f"The model is clearly {'better' if gain['low'] > 0 else 'worse'} than the rule.")
    if not to.promote:
        print_lines(data.leaks)
    to.save(result.artifact, name=job.scene, holdouts=[holdout], objections=data.leaks)


@app.command()
@option_groups
def compare(
    data: Annotated[
        Path, Argument(help="A folder of logs, or a table of groups, labels and features.")
    ],
    out: Annotated[Path | None, Option(help="Also write a report.", metavar="FILE.html")] = None,
    ranker: Annotated[
        list[str] | None, Option(help="Default: all that are installed.", metavar="NAME")
    ] = None,
    scene: Scene = "one_off",
    models: Annotated[
        Path | None,
        Option(
            help="Use the profiles promoted here. Default: habits from the logs.", metavar="DIR"
        ),
    ] = None,
    complete: options.Complete = False,
    config: options.Config = None,
    group: Annotated[
        str,
        Option(
            help="The id of the rows that are ranked together.",
            metavar="COL",
            rich_help_panel=_TABLE,
        ),
    ] = "group",
    label: Annotated[
        str, Option(help="The relevance grade, from 0.", metavar="COL", rich_help_panel=_TABLE)
    ] = "label",
    features: Annotated[
        str, Option(help="Default: all other columns.", metavar="A,B", rich_help_panel=_TABLE)
    ] = "",
    categorical: Annotated[
        str,
        Option(help="Numeric columns that are categories.", metavar="A,B", rich_help_panel=_TABLE),
    ] = "",
    time: Annotated[
        str | None, Option(help="The time to split by.", metavar="COL", rich_help_panel=_TABLE)
    ] = None,
    position: Annotated[
        str | None,
        Option(
            help="The position at which a row was shown.", metavar="COL", rich_help_panel=_TABLE
        ),
    ] = None,
    test: Annotated[
        Path | None, Option(help="The rows to test on.", metavar="FILE", rich_help_panel=_TABLE)
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Train every ranker on earlier requests, and compare them on later ones."""
    from shunlu.events.folder import RESPONSES
    from shunlu.events.logs import LogReader
    from shunlu.learning.report import Report
    from shunlu.learning.selection import torch_notes
    from shunlu.matching.training import comparison
    from shunlu.matching.training.examples import FeatureSource, read_logged_data
    from shunlu.matching.training.leaks import suspected_leaks
    from shunlu.matching.training.pipeline import channel_recall
    from shunlu.matching.training.plain_table import RankingColumns, read_split
    from shunlu.matching.training.rankers import RANKERS, select_rankers
    from shunlu.models.repository import Repository

    options.check_page(out)
    names = select_rankers(ranker or [])
    title, baselines, recall = f"Rankers on {data.resolve().name}", {}, {}
    # A table may be a folder too, of Parquet parts.
    is_table = not data.is_dir() or any(data.glob("*.parquet")) or any(data.glob("*=*/"))
    if (data / RESPONSES).is_dir() or not is_table:
        if test or features or categorical or time or position or read.column:
            raise InvalidInput("BAD_SETTING", f"{data} is a folder of logs, not a plain table.")
        logs = LogReader(data, complete=complete)
        source = FeatureSource.of(logs, Repository(models) if models else None)
        logged, rule = read_logged_data(source, scene), _rule(config, scene)
        split, notes, leaks = logged.split, logged.notes_with(rule), logged.leaks
        baselines["rule"], recall = logged.rule_scores(rule), channel_recall(logged)
        title += " (simulated)" if logs.simulated else ""
    else:
        roles = RankingColumns(
            group=group,
            label=label,
            features=options.names(features),
            categorical=options.names(categorical),
            time=time,
            position=position,
            reading=read.options(),
        )
        split, notes = read_split(data, roles, test)
        leaks = suspected_leaks(split.train)
    notes += [*leaks, *torch_notes(RANKERS)]
    print_lines(notes)
    with progress_bar("Training", len(names)) as advance:
        compared = comparison.compare(split, names, baselines, advance=advance)
    print_lines(compared.lines())
    shares = [(name, f"{share:.0%}") for name, share in recall.items()]
    meaning = "The share of the test set's accepted items that each recall channel had found:"
    if shares:
        print_lines([meaning, *(f"  {name:<17}{share}" for name, share in shares)])
    # A leak makes every figure too good, so no ranker is recommended.
    verdict = leaks[0] if leaks else compared.verdict()
    echo(verdict)
    if out:
        report = Report(title, verdict)
        report.text(*notes)
        compared.add_to(report)
        if shares:
            report.heading("Recall channels")
            report.text(meaning)
            report.table([["Channel", "Recall"], *shares])
        report.write(out)
        echo(f"Wrote {out}.")


def _rule(config: Path | None, scene: str) -> "ScoringRule":
    from shunlu.config import load_settings
    from shunlu.matching.ranking.rules import RULES
    from shunlu.settings import Settings

    return RULES[load_settings(Settings, config, {}).matching.ranking()[scene].rule]
