from pathlib import Path
from typing import Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput


@option_groups
def match(
    roads: options.RoadsFolder,
    orders: options.Orders,
    trips: options.Trips,
    out: options.OutTable,
    map_file: Annotated[
        Path | None, Option("--map", help="Draw a trip and its matches.", metavar="FILE.html")
    ] = None,
    map_trip: Annotated[
        str | None,
        Option(help="The trip to draw. Default: the first with a full list.", metavar="ID"),
    ] = None,
    limit: Annotated[int, Option(min=1, max=1000, help="Matches for each trip.")] = 20,
    scene: options.TripScene = "one_off",
    models: options.Models = None,
    config: options.Config = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the largest contributions to each model's score.")
    ] = False,
    skip_checks: options.SkipChecks = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """List the best orders for each trip, from files, at the files' own times."""
    from shunlu.api import matching

    if map_trip is not None and not map_file:
        raise InvalidInput("BAD_OUTPUT", "needs --map FILE.html.", "--map-trip")
    matching.match(
        orders,
        trips,
        roads=roads,
        limit=limit,
        scene=scene,
        models=models,
        config=config,
        explain=explain,
        skip_checks=skip_checks,
        out=out,
        map_file=map_file,
        map_trip=map_trip,
        **read.keywords(),
    )
