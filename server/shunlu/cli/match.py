from pathlib import Path
from typing import Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.terminal import echo, print_lines, progress_bar
from shunlu.errors import InvalidInput
from shunlu.plain_text import printable


@option_groups
def match(
    roads: options.RoadsFolder,
    orders: Annotated[Path, Option(help="A table of riders' orders.", metavar="FILE")],
    trips: Annotated[Path, Option(help="A table of drivers' trips.", metavar="FILE")],
    out: options.OutTable,
    map_file: Annotated[
        Path | None, Option("--map", help="Draw a trip and its matches.", metavar="FILE.html")
    ] = None,
    map_trip: Annotated[
        str | None,
        Option(help="The trip to draw. Default: the first with a full list.", metavar="ID"),
    ] = None,
    limit: Annotated[int, Option(min=1, max=1000, help="Matches for each trip.")] = 20,
    scene: Annotated[options.SceneName, Option(help="The scene of the trips.")] = "one_off",
    models: options.Models = None,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """List the best orders for each trip, from files, at the files' own times."""
    from shunlu.app import matcher_in_memory
    from shunlu.config import load_settings
    from shunlu.matching import files
    from shunlu.matching.cost_model import RoadCosts
    from shunlu.matching.items import Scene
    from shunlu.matching.map_page import write_map
    from shunlu.roads.network import Roads
    from shunlu.settings import Settings
    from shunlu.tables import check_output, read_rows

    check_output(out)
    _check_outputs(out, map_file, map_trip, inputs={orders.resolve(), trips.resolve()})
    settings = load_settings(Settings, config, {"models": models, "datum": read.datum})
    network = Roads.load(roads)
    matcher = matcher_in_memory(settings, network)
    reading = read.options(network.zone.key, settings.datum)
    trip_columns = files.trip_columns(Scene(scene))
    reading.check_renames(orders=files.ORDER_COLUMNS, trips=trip_columns)
    order_rows = read_rows(orders, "orders", files.ORDER_COLUMNS, reading)
    trip_rows = read_rows(trips, "trips", trip_columns, reading)

    with progress_bar("Loading orders", len(order_rows)) as advance:
        loaded = files.load_orders(matcher, order_rows, advance)
    print_lines(order_rows.summary())
    order_rows.require_some()
    max_walk_m = max(order.max_walk_m for order in loaded.values())
    if max_walk_m and not network.has_walking_network:
        echo(
            f"{roads} has no walking network, so every order is matched at the door. "
            "`shunlu roads build` adds it."
        )
    with progress_bar("Matching trips", len(trip_rows)) as advance:
        matched = files.match_trips(matcher, trip_rows, Scene(scene), limit, max_walk_m, advance)
    print_lines(trip_rows.summary())
    trip_rows.require_some()

    files.write_matches(out, matched, settings.datum)
    print_lines([*files.summary(matched, len(loaded)), f"Wrote {out}."])
    if orders.samefile(trips):
        echo("The orders and the trips are one file, so a trip may match its own row.")
    if map_file:
        drawn = files.to_draw(matched, map_trip)
        write_map(map_file, RoadCosts(network, settings.matching), drawn, loaded)
        echo(f"Drew trip {printable(drawn.trip.id)} in {map_file}.")


def _check_outputs(
    out: Path, map_file: Path | None, map_trip: str | None, inputs: set[Path]
) -> None:
    # A user who mistakes this flag for the road map must not lose their extract.
    if map_file and map_file.suffix.lower() not in (".html", ".htm"):
        message = (
            f"{map_file} must end in .html. It is the page to write; --roads is the map to read."
        )
        raise InvalidInput("BAD_OUTPUT", message, "--map")
    if map_trip is not None and not map_file:
        raise InvalidInput("BAD_OUTPUT", "needs --map FILE.html.", "--map-trip")
    if any(path and path.resolve() in inputs for path in (out, map_file)):
        raise InvalidInput("BAD_OUTPUT", "--out and --map must not be one of the input files.")
