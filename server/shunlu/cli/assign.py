from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.terminal import echo, print_lines, progress_bar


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
    *,
    read: PlaceReadFlags,
) -> None:
    """Assign orders to trips, all at once, from files, at the files' own times."""
    from shunlu.cli.market_files import MarketFiles, check_outputs
    from shunlu.matching.assignment import files
    from shunlu.matching.assignment.map_page import write_map
    from shunlu.matching.assignment.problem import AssignOptions, Objective, check_time_limit

    check_outputs(out, map_file, orders, trips)
    if time_limit_s is not None:
        check_time_limit(time_limit_s, "--time-limit-s")
    market = MarketFiles(roads, orders, trips, scene, config, models, read)
    order_list, trip_list = list(market.load_orders().values()), list(market.load_trips().values())
    time_limit_s = time_limit_s or files.default_time_limit_s(
        len(trip_list), len(order_list), steps
    )
    chosen = AssignOptions(Objective(objective), time_limit_s, steps, seed)
    with progress_bar("Assigning"):
        solution, assigned = files.assign_all(market.matcher, trip_list, order_list, chosen)
    files.write_assignment(out, assigned, market.settings.datum)
    lines = files.summary(solution, assigned, len(order_list), len(trip_list))
    print_lines([*lines, f"Wrote {out}."])
    if map_file:
        write_map(map_file, market.roads, assigned, order_list, lines)
        echo(f"Drew it in {map_file}.")
