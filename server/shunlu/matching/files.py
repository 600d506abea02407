"""Matches trips and orders that are read from tables, at the tables' own times."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.geo import Datum
from shunlu.journeys import journey_columns, start_time_column
from shunlu.limits import check_id
from shunlu.matching.batches import (
    Failure,
    SearchPool,
    for_each,
    only,
    with_inputs,
)
from shunlu.matching.checks import check_open_order
from shunlu.matching.days import AnyItem
from shunlu.matching.items import DEFAULT_SEATS, ENDS, Order, Person, Scene, Trip, Window
from shunlu.matching.match_points import in_datum
from shunlu.matching.matcher import Found, Matcher, SearchRequest
from shunlu.stopwatch import Stopwatch
from shunlu.tables import Column, Rows, write_table
from shunlu.tables.lists import parse_list
from shunlu.threads import default_search_threads

_LISTS = ("blocked_ids", "offered_tags", "required_tags")
_FIGURES = {"detour_s": 1, "detour_m": 1, "overlap": 4, "shared_fraction": 4, "approach_s": 1}
_TIMES = ("departure_time", "pickup_time", "dropoff_time", "arrival_time")
# Eight digits of a degree are a millimetre, so a point that is sent back is the same stop.
_STOPS = {
    **{f"{end}_point_{axis}": 8 for end in ENDS for axis in ("lat", "lng")},
    **{f"{end}_walk_m": 1 for end in ENDS},
}


def _optional(kind: Any, *names: str) -> list[Column]:
    return [Column(name, kind, required=False) for name in names]


ORDER_COLUMNS = (
    *journey_columns("pickup", "dropoff"),
    start_time_column("pickup_time"),
    Column("order_id", "text", False, ("request_id", "id")),
    Column(
        "latest", "time", False, ("pickup_window.latest", "pickup_latest", "latest_pickup_time")
    ),
    Column("seats", "integer", False, ("passengers", "passenger_count")),
    *_optional("time", "arrive_by"),
    *_optional("integer", "price_minor", "max_extra_ride_s", "dwell_s", "max_walk_m"),
    *_optional("boolean", "rides_alone"),
    *_optional("text", "rider_id", *_LISTS, "required_car_tags"),
)


def trip_columns(scene: Scene) -> tuple[Column, ...]:
    return (
        *journey_columns("origin", "destination", needs_end=scene is not Scene.NEARBY),
        start_time_column("departure_time"),
        Column("trip_id", "text", False, ("request_id", "id")),
        Column(
            "latest",
            "time",
            False,
            ("departure_window.latest", "departure_latest", "latest_departure_time"),
        ),
        *_optional("time", "arrive_by"),
        *_optional("integer", "seats", "max_detour_s", "max_approach_s"),
        *_optional("text", "driver_id", *_LISTS),
    )


def load_orders(matcher: Matcher, rows: Rows, advance: Callable[[], None]) -> dict[str, Order]:
    ids = _Ids(rows, "order_id")

    def read(row: int) -> Order:
        order = Order(
            id=ids.of(row),
            pickup=rows.place("pickup", row),
            dropoff=rows.place("dropoff", row),
            window=_window(rows, "pickup_time", row),
            rider=_person(rows, "rider_id", row),
            seats=rows.count("seats", row) or 1,
            price_minor=rows.count("price_minor", row) or 0,
            arrive_by_s=rows.number("arrive_by", row),
            max_extra_ride_s=rows.count("max_extra_ride_s", row),
            dwell_s=rows.count("dwell_s", row),
            rides_alone=bool(rows.number("rides_alone", row)),
            required_car_tags=parse_list(rows.text("required_car_tags", row)),
            max_walk_m=rows.count("max_walk_m", row) or 0,
        )
        check_open_order(order)
        return order

    orders = rows.each(read)
    outcomes = matcher.snapper.orders(list(orders.values()), now_s=0)

    def load(row: int) -> Order:
        outcome = next(outcomes)
        ids.check_unused(row)
        matcher.index.put(Order.KIND, orders[row].id, only([outcome]))
        return ids.take(orders[row], row)

    return {order.id: order for order in rows.each(load, advance).values()}


class Matched(NamedTuple):
    """Holds a trip's best orders. It omits a Ranking's features and candidates, to save memory."""

    trip: Trip
    order_ids: list[str]
    rows: NDArray[np.void]
    feasible_count: int
    rejected: dict[str, int]
    ranker: str
    fallback: str


def match_trips(
    matcher: Matcher,
    rows: Rows,
    scene: Scene,
    limit: int,
    max_walk_m: int,
    advance: Callable[[], None],
) -> list[Matched]:
    """Matches each trip as of its earliest departure, less the time of the orders' longest walk,
    since a rider sets off no sooner than the search. An order may be listed for many trips.
    """
    ids, walk_s = _Ids(rows, "trip_id"), max_walk_m / matcher.settings.walk_speed_mps

    def request(row: int) -> SearchRequest:
        window = _window(rows, "departure_time", row)
        seats = rows.count("seats", row)
        trip = Trip(
            id=ids.of(row),
            origin=rows.place("origin", row),
            destination=None if scene is Scene.NEARBY else rows.place("destination", row),
            window=window,
            scene=scene,
            driver=_person(rows, "driver_id", row),
            seats=DEFAULT_SEATS if seats is None else seats,
            max_detour_s=rows.count("max_detour_s", row),
            max_approach_s=rows.count("max_approach_s", row),
            arrive_by_s=rows.number("arrive_by", row),
        )
        return SearchRequest(trip, limit, window.earliest_s - walk_s, at="")

    def search(part: Sequence[int]) -> list[Matched | Failure]:
        requests = for_each(request, part)
        return for_each(_matched, with_inputs(requests, matcher.search(requests, Stopwatch())))

    usable = [row for row in range(len(rows)) if row not in rows.table.problems]
    outcomes = chain.from_iterable(SearchPool(default_search_threads()).map(search, usable))

    def take(row: int) -> Matched:
        outcome = next(outcomes)
        ids.check_unused(row)
        matched = only([outcome])
        ids.take(matched.trip, row)
        return matched

    return list(rows.each(take, advance).values())


def _matched(searched: tuple[SearchRequest, Found]) -> Matched:
    request, (ranking, _) = searched
    assert isinstance(request.requester, Trip)
    return Matched(
        trip=request.requester,
        order_ids=ranking.ids,
        rows=ranking.rows,
        feasible_count=ranking.feasible_count,
        rejected=ranking.fallen,
        ranker=ranking.ranker,
        fallback=ranking.fallback,
    )


def write_matches(path: Path, matched: list[Matched], datum: Datum) -> None:
    sizes = [len(each.order_ids) for each in matched]
    matches = in_datum(np.concatenate([each.rows for each in matched]), datum)
    write_table(
        path,
        {
            "trip_id": [each.trip.id for each in matched for _ in each.order_ids],
            "order_id": [id for each in matched for id in each.order_ids],
            "rank": np.concatenate([np.arange(1, size + 1) for size in sizes]),
            "score": matches["score"],
            **{name: matches[name].round(digits) for name, digits in _FIGURES.items()},
            **{name: matches[f"{name}_s"].round().astype("datetime64[s]") for name in _TIMES},
            "feasible_count": np.repeat([each.feasible_count for each in matched], sizes),
            **{name: matches[name].round(digits) for name, digits in _STOPS.items()},
        },
    )


def summary(matched: list[Matched], order_count: int) -> list[str]:
    served = sum(each.feasible_count > 0 for each in matched)
    lines = [
        f"{served:,} of {len(matched):,} trips have a match among {order_count:,} orders; "
        f"{sum(each.feasible_count for each in matched):,} pairs are feasible."
    ]
    if not served:
        counts = sum((Counter(each.rejected) for each in matched), Counter()).most_common()
        lines.append(f"Pairs were rejected for: {', '.join(f'{k} {n:,}' for k, n in counts)}.")
    fallbacks = {each.fallback for each in matched} - {""}
    return lines + [f"The rule ranked in place of a model: {why}" for why in fallbacks]


def to_draw(matched: list[Matched], trip_id: str | None) -> Matched:
    if trip_id is None:
        return max(matched, key=lambda each: len(each.order_ids))
    for each in matched:
        if each.trip.id == trip_id:
            return each
    raise InvalidInput("NOT_FOUND", f"no usable trip has the id {trip_id!r}.", "--map-trip")


class _Ids:
    """Reads unique ids from a column, or numbers the rows from 1 if the file lacks that column."""

    def __init__(self, rows: Rows, name: str) -> None:
        self._rows, self._name = rows, name
        self._row_of: dict[str, int] = {}

    def of(self, row: int) -> str:
        table = self._rows.table
        id = self._rows.text(self._name, row) if table.has(self._name) else str(row + 1)
        check_id(id, self._name)
        return id

    def check_unused(self, row: int) -> None:
        if (id := self.of(row)) in self._row_of:
            first = self._rows.table.row_numbers[self._row_of[id]]
            message = f"{id!r} is already the id of row {first}."
            raise InvalidInput("DUPLICATE_ID", message, self._name)

    def take(self, item: AnyItem, row: int) -> AnyItem:
        self._row_of[item.id] = row
        return item


def _window(rows: Rows, name: str, row: int) -> Window:
    return Window(rows.number(name, row) or 0, rows.number("latest", row))


def _person(rows: Rows, id_name: str, row: int) -> Person:
    return Person(rows.text(id_name, row), *(parse_list(rows.text(name, row)) for name in _LISTS))
