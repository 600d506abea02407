from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags


@option_groups
def assign(
    roads: options.RoadsFolder,
    orders: options.Orders,
    trips: options.Trips,
    out: options.OutTable,
    map_file: Annotated[
        Path | None, Option("--map", help="Draw the assignment.", metavar="FILE.html")
    ] = None,
    time_limit_s: Annotated[
        float | None,
        Option(help="Default: 1 for each 500 trips or 5,000 orders; 600 with --steps."),
    ] = None,
    objective: Annotated[
        Literal["most_riders", "highest_score"],
        Option(help="With highest_score, each trip gets one order at most."),
    ] = "most_riders",
    steps: Annotated[
        int | None,
        Option(
            min=0,
            max=2**63 - 1,
            help="Search for this many steps, which is repeatable. 0 books each order in turn.",
        ),
    ] = None,
    seed: options.Seed = 0,
    scene: options.TripScene = "one_off",
    models: options.Models = None,
    config: options.Config = None,
    skip_checks: options.SkipChecks = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Assign orders to trips, all at once, from files, at the files' own times."""
    from shunlu.api import matching

    matching.assign(
        orders,
        trips,
        roads=roads,
        time_limit_s=time_limit_s,
        objective=objective,
        steps=steps,
        seed=seed,
        scene=scene,
        models=models,
        config=config,
        skip_checks=skip_checks,
        out=out,
        map_file=map_file,
        **read.keywords(),
    )
