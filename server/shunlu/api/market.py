"""Opens the map, the orders and the trips that `match`, `assign` and `replay` take."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from shunlu import _native
from shunlu.api.run import (
    PathName,
    Run,
    TableLike,
    check_choice,
    check_map_page,
    path_of,
    source_of,
)
from shunlu.app import matcher_in_memory
from shunlu.config import load_settings
from shunlu.errors import InvalidInput
from shunlu.matching import files, item_tables
from shunlu.matching.attribute_columns import attribute_columns, checked_attribute_columns
from shunlu.matching.items import Order, Scene, Trip
from shunlu.matching.ranking.features import REQUEST
from shunlu.matching.snapped import Snapped
from shunlu.roads.network import Roads
from shunlu.settings import Settings
from shunlu.tables import Column, read_rows

SceneName = Literal["one_off", "regular", "nearby", "cross_city"]


class Market:
    """With `is_ranked`, the tables must have the attributes that the scene's ranker reads."""

    def __init__(
        self,
        run: Run,
        roads: PathName,
        orders: TableLike,
        trips: TableLike,
        scene: str,
        config: PathName | None,
        models: PathName | None,
        more_columns: Sequence[Column] = (),
        *,
        is_ranked: bool = True,
        skip_checks: bool = False,
    ) -> None:
        check_choice(scene, get_args(SceneName), "--scene")
        self._run, self._folder = run, roads
        self.scene = Scene(scene)
        flags = {"models": path_of(models), "datum": run.datum}
        self.settings = load_settings(Settings, path_of(config), flags)
        self.roads = Roads.load(path_of(roads))
        self.matcher = matcher_in_memory(self.settings, self.roads)
        ranker = self.matcher.rankers.usual()[scene].learned if is_ranked else None
        self._attributes = partial(checked_attribute_columns, ranker, skip_checks=skip_checks)

        remembered = ranker.manifest.columns if ranker else {}
        reading = run.reading(self.roads.zone.key, self.settings.datum, remembered)
        order_columns = *item_tables.ORDER_COLUMNS, *more_columns
        trip_columns = *item_tables.trip_columns(self.scene), *more_columns
        reading.check_renames(
            orders=[*order_columns, *attribute_columns(ranker, Order.KIND)],
            trips=[*trip_columns, *attribute_columns(ranker, Trip.KIND, REQUEST)],
        )
        of_orders, of_trips = source_of(orders, "orders"), source_of(trips, "trips")
        self.order_rows = read_rows(of_orders, "orders", order_columns, reading)
        self.trip_rows = read_rows(of_trips, "trips", trip_columns, reading)
        if (
            isinstance(of_orders, Path)
            and isinstance(of_trips, Path)
            and of_orders.samefile(of_trips)
        ):
            run.say("The orders and the trips are one file, so a trip may match its own row.")

    def load_orders(self) -> dict[int, Order]:
        rows = self.order_rows
        attributes = self._attributes(rows, Order.KIND)
        with self._run.progress("Loading orders", len(rows)) as advance:
            loaded = item_tables.load_orders(self.matcher, rows, attributes, advance)
        self._run.say_lines(rows.summary())
        rows.require_some()
        if any(order.max_walk_m for order in loaded.values()):
            self.note_if_nobody_can_walk()
        return loaded

    def load_trips(self) -> dict[int, tuple[Trip, Snapped[_native.Trip]]]:
        rows = self.trip_rows
        trips = item_tables.TripReader(rows, self.scene, self._attributes(rows, Trip.KIND))
        with self._run.progress("Loading trips", len(rows)) as advance:
            loaded = item_tables.load_trips(self.matcher, trips, advance)
        self._run.say_lines(rows.summary())
        rows.require_some()
        return loaded

    def match_trips(self, limit: int, max_walk_m: int, *, explain: bool) -> list[files.Matched]:
        """Each trip's row has the attributes of its request too."""
        rows = self.trip_rows
        trips = item_tables.TripReader(rows, self.scene, self._attributes(rows, Trip.KIND))
        of_requests = self._attributes(rows, REQUEST)
        with self._run.progress("Matching trips", len(rows)) as advance:
            matched = files.match_trips(
                self.matcher, trips, of_requests, limit, max_walk_m, advance, explain=explain
            )
        self._run.say_lines(rows.summary())
        rows.require_some()
        return matched

    def note_if_nobody_can_walk(self) -> None:
        if not self.roads.has_walking_network:
            self._run.say(
                f"{self._folder} has no walking network, so every order is matched at the door. "
                "`shunlu roads build` adds it."
            )


def check_outputs(
    run: Run, out: PathName | None, map_file: PathName | None, *inputs: TableLike
) -> Path:
    """Returns the file to write the table to."""
    file, page = run.output(out), path_of(map_file)
    check_map_page(page)
    read = [path_of(each).resolve() for each in inputs if isinstance(each, str | PathLike)]
    if any(path and path.resolve() in read for path in (file, page)):
        raise InvalidInput("BAD_OUTPUT", "--out and --map must not be one of the input files.")
    return file
