from typing import Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags


@option_groups
def replay(
    roads: options.RoadsFolder,
    orders: options.Orders,
    trips: options.Trips,
    out: options.OutFolder,
    batch_s: Annotated[
        list[int] | None,
        Option(min=1, max=3600, help="Seconds between batches. Repeat it to compare. Default: 60."),
    ] = None,
    walk_m: Annotated[
        int,
        Option(min=0, max=1000, help="The longest walk of an order that has no max_walk_m."),
    ] = 300,
    notice_s: Annotated[
        int,
        Option(
            min=0,
            max=86_400,
            help="How long before its window a row with no posted_time is posted.",
        ),
    ] = 0,
    seed: options.Seed = 0,
    scene: options.TripScene = "one_off",
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Play orders and trips through time, and compare ways of dispatching them."""
    from shunlu.api import matching

    matching.replay(
        orders,
        trips,
        roads=roads,
        batch_s=batch_s or (),
        walk_m=walk_m,
        notice_s=notice_s,
        seed=seed,
        scene=scene,
        config=config,
        out=out,
        **read.keywords(),
    )
