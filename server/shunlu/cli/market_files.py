"""Opens the map, the orders and the trips that `match`, `assign` and `replay` take."""

from collections.abc import Sequence
from pathlib import Path

from shunlu import _native
from shunlu.app import matcher_in_memory
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.config import load_settings
from shunlu.errors import InvalidInput
from shunlu.matching import item_tables
from shunlu.matching.items import Order, Scene, Trip
from shunlu.matching.snapped import Snapped
from shunlu.roads.network import Roads
from shunlu.settings import Settings
from shunlu.tables import Column, check_output, read_rows
from shunlu.terminal import echo, print_lines, progress_bar


class MarketFiles:
    def __init__(
        self,
        roads: Path,
        orders: Path,
        trips: Path,
        scene: str,
        config: Path | None,
        models: Path | None,
        read: PlaceReadFlags,
        more_columns: Sequence[Column] = (),
    ) -> None:
        self._folder = roads
        self.scene = Scene(scene)
        self.settings = load_settings(Settings, config, {"models": models, "datum": read.datum})
        self.roads = Roads.load(roads)
        self.matcher = matcher_in_memory(self.settings, self.roads)
        reading = read.options(self.roads.zone.key, self.settings.datum)
        order_columns = *item_tables.ORDER_COLUMNS, *more_columns
        trip_columns = *item_tables.trip_columns(self.scene), *more_columns
        reading.check_renames(orders=order_columns, trips=trip_columns)
        self.order_rows = read_rows(orders, "orders", order_columns, reading)
        self.trip_rows = read_rows(trips, "trips", trip_columns, reading)
        if orders.samefile(trips):
            echo("The orders and the trips are one file, so a trip may match its own row.")

    def load_orders(self) -> dict[int, Order]:
        rows = self.order_rows
        with progress_bar("Loading orders", len(rows)) as advance:
            loaded = item_tables.load_orders(self.matcher, rows, advance)
        print_lines(rows.summary())
        rows.require_some()
        if any(order.max_walk_m for order in loaded.values()):
            self.note_if_nobody_can_walk()
        return loaded

    def load_trips(self) -> dict[int, tuple[Trip, Snapped[_native.Trip]]]:
        rows = self.trip_rows
        with progress_bar("Loading trips", len(rows)) as advance:
            loaded = item_tables.load_trips(self.matcher, rows, self.scene, advance)
        print_lines(rows.summary())
        rows.require_some()
        return loaded

    def note_if_nobody_can_walk(self) -> None:
        if not self.roads.has_walking_network:
            echo(
                f"{self._folder} has no walking network, so every order is matched at the door. "
                "`shunlu roads build` adds it."
            )


def check_outputs(out: Path, map_file: Path | None, *inputs: Path) -> None:
    check_output(out)
    # A user who mistakes this flag for the road map must not lose their extract.
    if map_file and map_file.suffix.lower() not in (".html", ".htm"):
        message = (
            f"{map_file} must end in .html. It is the page to write; --roads is the map to read."
        )
        raise InvalidInput("BAD_OUTPUT", message, "--map")
    if any(path and path.resolve() in map(Path.resolve, inputs) for path in (out, map_file)):
        raise InvalidInput("BAD_OUTPUT", "--out and --map must not be one of the input files.")
