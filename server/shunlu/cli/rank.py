from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.terminal import print_lines, progress_bar

app = typer.Typer(help="Train rankers.", no_args_is_help=True)


def simulate(
    roads: options.RoadsFolder,
    out: options.OutFolder,
    days: Annotated[int, Option(min=1, max=365, help="Mornings to play.")] = 5,
    seed: Annotated[int, Option(min=0, help="Another seed gives other people.")] = 0,
) -> None:
    """Write a simulated log of drivers' choices on your roads."""
    from shunlu.roads.network import Roads
    from shunlu.simulator.choices import simulate_choices

    with progress_bar("Simulating", days) as advance:
        shown = simulate_choices(Roads.load(roads), days, seed, out, advance)
    print(f"Wrote {out}: {shown:,} simulated choices over {days} days.")


@app.command()
def train(
    logs: Annotated[
        Path, Argument(help="A folder from `shunlu simulate`, or a table like its own.")
    ],
    models: Annotated[Path, Option(help="The model repository.", metavar="DIR")],
    ranker: Annotated[Literal["gbdt"], Option(help="The kind of model.")] = "gbdt",
    scene: Annotated[
        Literal[options.SceneName, "rider_side"], Option(help="What it ranks; also its name.")
    ] = "one_off",
    promote: Annotated[bool, Option("--promote", help="Serve it, if it beats the rule.")] = False,
) -> None:
    """Train a ranker, compare it with the rule, and add it to the repository."""
    from shunlu.matching.choice_log import read_choices
    from shunlu.matching.ranking import RULES
    from shunlu.matching.settings import MatchingSettings
    from shunlu.matching.training.gbdt import train_gbdt
    from shunlu.models.repository import Repository

    choices = read_choices(logs)
    print_lines(choices.set_aside)
    with progress_bar(f"Training {ranker}"):
        trained = train_gbdt(choices, RULES[getattr(MatchingSettings(), scene).rule])
    source = "simulated log" if choices.simulated else "log"
    print(f"NDCG@5 on the last fifth of the {source}, with 95% intervals:")
    print_lines(
        f"  {k:<6}{v.value:7.3f}  ({v.low:.3f} to {v.high:.3f})" for k, v in trained.ndcg.items()
    )

    repository = Repository(models)
    version = repository.add(scene, trained.onnx, trained.manifest)
    if promote and trained.beats_rule:
        repository.promote(scene, version)
        print(f"Wrote and promoted {scene}/{version} in {models}.")
    else:
        why = (
            "It does not clearly beat the rule"
            if promote
            else "Without --promote it is only a candidate"
        )
        print(f"Wrote {scene}/{version} in {models}. {why}, so it will not be served.")
