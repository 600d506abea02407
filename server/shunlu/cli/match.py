from pathlib import Path
from typing import Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.plain_text import printable
from shunlu.terminal import echo, print_lines, progress_bar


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
    *,
    read: PlaceReadFlags,
) -> None:
    """List the best orders for each trip, from files, at the files' own times."""
    from shunlu.cli.market_files import MarketFiles, check_outputs
    from shunlu.matching import files
    from shunlu.matching.cost_model import RoadCosts
    from shunlu.matching.map_page import write_map

    check_outputs(out, map_file, orders, trips)
    if map_trip is not None and not map_file:
        raise InvalidInput("BAD_OUTPUT", "needs --map FILE.html.", "--map-trip")
    market = MarketFiles(roads, orders, trips, scene, config, models, read)
    settings, trip_rows = market.settings, market.trip_rows
    loaded = {order.id: order for order in market.load_orders().values()}
    max_walk_m = max(order.max_walk_m for order in loaded.values())
    with progress_bar("Matching trips", len(trip_rows)) as advance:
        matched = files.match_trips(
            market.matcher, trip_rows, market.scene, limit, max_walk_m, advance
        )
    print_lines(trip_rows.summary())
    trip_rows.require_some()

    files.write_matches(out, matched, settings.datum)
    print_lines([*files.summary(matched, len(loaded)), f"Wrote {out}."])
    if map_file:
        drawn = files.to_draw(matched, map_trip)
        write_map(map_file, RoadCosts(market.roads, settings.matching), drawn, loaded)
        echo(f"Drew trip {printable(drawn.trip.id)} in {map_file}.")
