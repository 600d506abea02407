import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.travel_flags import ActionNames, Actions, TravelTrainFlags, names_by_ours
from shunlu.terminal import echo

app = typer.Typer(no_args_is_help=True, help="Recommend destinations and travel products.")


@app.command()
@option_groups
def train(
    actions: Actions, to: DestinationFlags, flags: TravelTrainFlags, read: PlaceReadFlags
) -> None:
    """Train recall and ranking on a whole log of actions."""
    from shunlu.api.travel import train_travel

    train_travel(
        actions,
        **flags.keywords(),
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )


@app.command()
@option_groups
def evaluate(
    actions: Actions, out: options.OutFolder, flags: TravelTrainFlags, read: PlaceReadFlags
) -> None:
    """Train on the first 80% of a log, and measure Recall@10 on the rest."""
    from shunlu.api.travel import evaluate_travel

    evaluate_travel(actions, **flags.keywords(), out=out, **read.keywords())


@app.command()
@option_groups
def catalogue(
    items: Annotated[Path, Argument(help="The whole new catalogue.")],
    model: Annotated[Path, Option(help="A model's folder, as models/travel/3.", metavar="DIR")],
    to: DestinationFlags,
    read: PlaceReadFlags,
    skip_checks: options.SkipChecks = False,
) -> None:
    """Give a trained model a new catalogue, without training it again."""
    from shunlu.api.travel import update_travel_catalogue

    update_travel_catalogue(
        items,
        model,
        skip_checks=skip_checks,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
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
    from shunlu.api.travel import compare_travel

    names = names_by_ours(action, "--action")
    compare_travel(actions, experiment=experiment, logs=logs, action=names, **read.keywords())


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
