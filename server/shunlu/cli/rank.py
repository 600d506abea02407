from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.publishing import publish
from shunlu.cli.read_flags import ReadFlags
from shunlu.cli.terminal import echo, print_lines, progress_bar
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.matching.ranking.rules import ScoringRule
    from shunlu.matching.training.examples import FeatureSource
    from shunlu.matching.training.pipeline import RankerTrainResult

app = typer.Typer(help="Train and compare rankers.", no_args_is_help=True)

_TABLE = "A plain table"
_SCENES = (*get_args(options.SceneName), "rider_side")

Scene = Annotated[
    Literal[options.SceneName, "rider_side"], Option(help="Whose requests to learn from.")
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="For the training's own chance.")]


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
            help=f"Whose requests to learn from: {', '.join(_SCENES)}, several of them, or all. "
            "Default: one_off.",
            metavar="NAME",
        ),
    ] = None,
    promote: options.Promote = False,
    complete: options.Complete = False,
    seed: Seed = 0,
    config: options.Config = None,
    ray: options.Ray = None,
) -> None:
    """Train a ranker for each scene, judge it against the rule, and add it under that name."""
    from shunlu.events.portable import PortableLogs
    from shunlu.matching.training.examples import FeatureSource
    from shunlu.matching.training.rankers import select_rankers
    from shunlu.matching.training.scenes import Job, shown_scenes, train_scenes
    from shunlu.models.repository import Repository
    from shunlu.tasks import tasks_on

    (ranker,) = select_rankers([ranker])
    scenes = list(dict.fromkeys(options.names(",".join(scene or [])))) or ["one_off"]
    if unknown := [name for name in scenes if name not in (*_SCENES, "all")]:
        message = f"{unknown[0]!r} is none of {', '.join(_SCENES)} and all."
        raise InvalidInput("BAD_SETTING", message, "--scene")
    rules = {name: _rule(config, name) for name in _SCENES}
    failed = []
    with tasks_on(ray) as tasks, progress_bar(f"Training {ranker}"):
        source = FeatureSource.of(PortableLogs(logs, complete=complete), Repository(models))
        if "all" in scenes:
            scenes = [name for name in shown_scenes(source.logs) if name in _SCENES] or ["one_off"]
        jobs = [Job(name, ranker, rules[name], seed) for name in scenes]
        for name, outcome in zip(scenes, train_scenes(source, jobs, tasks), strict=True):
            if len(scenes) > 1:
                echo(f"\nThe scene {name}:")
            if not isinstance(outcome, InvalidInput):
                print_lines(outcome.notes)
                _add(source, outcome.trained, name, models, promote)
            elif len(scenes) == 1:
                raise outcome
            else:
                echo(outcome)
                failed.append(name)
    if failed:
        raise InvalidInput("NOT_TRAINED", f"No ranker could be trained for {', '.join(failed)}.")


def _add(
    source: "FeatureSource", trained: "RankerTrainResult", scene: str, models: Path, promote: bool
) -> None:
    from shunlu.learning.funnel import MATCHING

    if not source.profiles:
        echo("It knows no driver's habits. For those, first run `shunlu profiles build --promote`.")
    echo(
        f"NDCG@5 on the last fifth of the {'simulated ' * source.logs.simulated}requests, "
        "without those that had no click, with 95% intervals:"
    )
    print_lines(
        f"  {k:<6}{v.value:7.3f}  ({v.low:.3f} to {v.high:.3f})" for k, v in trained.ndcg.items()
    )
    if grades := trained.artifact.manifest.parameters.get("step_grades"):
        steps = [MATCHING.steps[grade - 1] for grade in grades]
        echo(f"The logs' funnel is shown → {' → '.join(steps)}. It scores the chance of the last.")
    if trained.artifact.manifest.parameters.get("log_odds_by_position") is None:
        echo("There was too little data to correct for the position in the list.")
    if promote and trained.loses_to_rule:
        echo("It is clearly worse than the rule, so --promote does not apply.")
    publish(models, scene, trained.artifact, promote and not trained.loses_to_rule)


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
        Option(help="Use only the profiles promoted here. Default: habits.", metavar="DIR"),
    ] = None,
    complete: options.Complete = False,
    config: options.Config = None,
    group: Annotated[
        str, Option(help="Rows ranked together.", metavar="COL", rich_help_panel=_TABLE)
    ] = "group",
    label: Annotated[
        str, Option(help="A grade from 0.", metavar="COL", rich_help_panel=_TABLE)
    ] = "label",
    features: Annotated[
        str, Option(help="Default: all others.", metavar="A,B", rich_help_panel=_TABLE)
    ] = "",
    categorical: Annotated[
        str, Option(help="Numbers that are codes.", metavar="A,B", rich_help_panel=_TABLE)
    ] = "",
    time: Annotated[
        str | None, Option(help="To split by.", metavar="COL", rich_help_panel=_TABLE)
    ] = None,
    position: Annotated[
        str | None, Option(help="Where a row was shown.", metavar="COL", rich_help_panel=_TABLE)
    ] = None,
    test: Annotated[
        Path | None, Option(help="The rows to test on.", metavar="FILE", rich_help_panel=_TABLE)
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Train every ranker on earlier requests, and compare them on later ones."""
    from shunlu.events.logs import LogReader
    from shunlu.learning.report import Report
    from shunlu.learning.selection import torch_notes
    from shunlu.matching.training import comparison
    from shunlu.matching.training.examples import FeatureSource, read_sample
    from shunlu.matching.training.pipeline import channel_recall
    from shunlu.matching.training.plain_table import RankingColumns, read_split
    from shunlu.matching.training.rankers import RANKERS, select_rankers
    from shunlu.models.repository import Repository

    options.check_page(out)
    names = select_rankers(ranker or [])
    title, baselines, recall = f"Rankers on {data.resolve().name}", {}, {}
    if data.is_dir():
        if test or features or time or position:
            raise InvalidInput("BAD_SETTING", f"{data} is a folder of logs, not a plain table.")
        logs = LogReader(data, complete=complete)
        sample = read_sample(FeatureSource.of(logs, Repository(models) if models else None), scene)
        rule, recall = _rule(config, scene), channel_recall(sample)
        split, notes = sample.split, [*sample.notes, *sample.doubts_about(rule)]
        baselines["rule"] = sample.scores_of(rule)
        title += " (simulated)" * logs.simulated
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
    notes += torch_notes(RANKERS)
    print_lines(notes)
    with progress_bar("Training", len(names)) as advance:
        compared = comparison.compare(split, names, baselines, advance=advance)
    shares = [(name, f"{e.value:.0%} ({e.low:.0%} to {e.high:.0%})") for name, e in recall.items()]
    meaning = "Of the accepted items in the testing part, the share that each channel had found:"
    print_lines(
        [*compared.lines(), *[meaning] * bool(shares), *(f"  {a:<17}{b}" for a, b in shares)]
    )
    if out:
        report = Report(title)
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
