"""Converts a table of impressions, one for each order that a driver was shown, into logs."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shunlu.errors import InvalidInput
from shunlu.events.event import Event, Kind
from shunlu.events.folder import EVENTS, RESPONSES, LogFolder, as_times, files_of
from shunlu.events.journal import event_columns
from shunlu.events.responses import Columns, Query, Response, response_columns
from shunlu.matching.attribute_columns import AttributesOfRow
from shunlu.matching.checks import MAX_DURATION_S
from shunlu.matching.items import Order, Person, Scene, Trip, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.features import (
    CALENDAR,
    CONTEXT,
    FIGURE_COLUMNS,
    OF_VIEWERS,
    WALKS,
    Matrix,
    calendar,
    empty_real_time,
    feature_names,
    fill_real_time,
)
from shunlu.matching.ranking.logged_rows import as_json, attributes_column
from shunlu.matching.snapped import owner_key
from shunlu.tables import Column, Rows, place_columns
from shunlu.tables.database import connect

_OUTCOMES = (Kind.CLICKED, Kind.ACCEPTED, Kind.COMPLETED, Kind.CANCELLED)
# A real list's order does not separate the outcomes in this many requests without an exception.
_MIN_SORTED_REQUESTS = 20
_NAMES = feature_names([])
_DETAILS = np.dtype(
    [("start_cell", "i8"), ("end_cell", "i8"), ("owner_key", "u8"), ("starts_s", "f8")]
)
_PLACES = ("origin", "destination", "pickup", "dropoff")
_DELAYS = [CONTEXT.index("driver_delay_s"), CONTEXT.index("rider_delay_s")]
_WALKS = [CONTEXT.index(name) for name in WALKS]

COLUMNS = (
    Column("request_id", "text", synonyms=("search_id", "list_id", "query_id")),
    Column("time", "time", synonyms=("request_time", "shown_at", "timestamp")),
    Column("order_id", "text", synonyms=("item_id",)),
    Column("driver_id", "text", False, ("user_id",)),
    Column("trip_id", "text", False),
    Column("rider_id", "text", False),
    Column("position", "integer", False, ("rank",)),
    *(Column(kind.value, "boolean", required=kind is Kind.ACCEPTED) for kind in _OUTCOMES),
    Column("departure_time", "time", False),
    Column("pickup_time", "time", False),
    *(Column(name, "number", False) for name in CONTEXT),
)


def place_columns_of(scene: Scene) -> list[Column]:
    """Returns the further columns that are needed to compute each pair's features on the roads."""
    names = (name for name in _PLACES if name != "destination" or scene is not Scene.NEARBY)
    return [
        column
        for name in names
        for column in (*place_columns(name), Column(f"{name}_heading_deg", "number", False))
    ]


def _other_requests(folder: LogFolder, name: str) -> set[str]:
    """Returns the request ids that are taken. The logs are joined by id, so each must be unique."""
    files = [f for f in files_of(folder.path, RESPONSES) if not f.endswith(f"{name}.parquet")]
    if not files:
        return set()
    try:
        with connect() as db:
            responses = db.read_parquet(files, union_by_name=True)
            return {id for (id,) in responses.select("request_id").distinct().fetchall()}
    except duckdb.Error as error:
        raise InvalidInput("BAD_LOGS", f"{folder.path} cannot be read: {error}") from error


class _ImportedLayout:
    names = _NAMES

    def columns(self, details: NDArray[np.void], features: Matrix, attributes: Columns) -> Columns:
        return {
            "channels": np.full(len(details), "", object),
            "item_cell": details["start_cell"],
            "item_end_cell": details["end_cell"],
            "item_user_key": details["owner_key"],
            "due": as_times(details["starts_s"]),
        }


@dataclass(frozen=True)
class _Impression:
    row: int
    context: Matrix
    trip_cells: tuple[int, int] = (0, 0)
    order_cells: tuple[int, int] = (0, 0)
    attributes: Mapping[str, str] = field(default_factory=dict)
    """Each party's are as the logs have them."""


class ImportSummary(NamedTuple):
    request_count: int
    sorted_by: str
    """This names the outcome by which a table without positions is sorted, if any."""


@dataclass(frozen=True)
class Importer:
    rows: Rows
    scene: Scene
    zone: ZoneInfo
    matcher: Matcher | None
    """This computes the features, if the table has places."""
    attributes: Mapping[str, AttributesOfRow]
    """Each party that the table has attributes of has the function that reads them."""

    def write(self, folder: LogFolder, name: str, advance: Callable[[], None]) -> ImportSummary:
        """Writing the same name again replaces the files."""
        if not self.matcher and not any(map(self.rows.table.has, CONTEXT)):
            message = f"has none of {', '.join(CONTEXT)}. With places in it, give --roads."
            raise InvalidInput("MISSING_COLUMN", message, str(self.rows.table.path))
        requests: dict[str, dict[str, _Impression]] = defaultdict(dict)
        self.rows.each(partial(self._add, requests, _other_requests(folder, name)), advance)
        self.rows.require_some()
        real_time, responses, events, sequences = empty_real_time(), [], [], []
        lists = [sorted(shown.values(), key=self._position) for shown in requests.values()]
        if sorted_by := self._sorting_outcome(lists):
            # Training would take that order for a huge position bias.
            lists = [sorted(shown, key=self._shuffled_position) for shown in lists]
        for sequence, shown in enumerate(sorted(lists, key=lambda each: self._time_s(each[0])), 1):
            response = self._response(shown, sequence - 1)
            query, ids = response.query, list(response.listed_ids)
            no_cells = np.zeros(len(ids), np.int64)
            fill_real_time(response.features, real_time, query.topic, ids, no_cells, query.time_s)
            # The table has no postings, so only the viewers can be known.
            response.features[:, len(CONTEXT) + len(OF_VIEWERS) : -len(CALENDAR)] = np.nan
            happened = self._events(response, shown)
            real_time.apply(happened, arrived_s=query.time_s, sequence=sequence)
            real_time.forget(query.time_s)
            responses.append(response)
            events += happened
            sequences += [sequence] * len(happened)
        folder.write(EVENTS, name, event_columns(events, sequences, [e.time_s for e in events]))
        folder.write(RESPONSES, name, response_columns(responses))
        return ImportSummary(len(responses), sorted_by)

    def _add(self, requests: dict[str, dict[str, _Impression]], taken: set[str], row: int) -> None:
        rows = self.rows
        request_id, order_id = rows.text("request_id", row), rows.text("order_id", row)
        if request_id in taken:
            message = f"{request_id!r} is already in these logs, from another table or the server."
            raise InvalidInput("DUPLICATE_ID", message, "request_id")
        first = next(iter(requests.get(request_id, {}).values()), None)
        if first and rows.text("driver_id", first.row) != rows.text("driver_id", row):
            message = (
                f"{request_id!r} is another driver's request, "
                f"in row {rows.table.row_numbers[first.row]}."
            )
            raise InvalidInput("DUPLICATE_ID", message, "request_id")
        if earlier := requests.get(request_id, {}).get(order_id):
            message = (
                f"{order_id!r} is already in that request, "
                f"in row {rows.table.row_numbers[earlier.row]}."
            )
            raise InvalidInput("DUPLICATE_ID", message, "order_id")
        rows.count("position", row)
        texts = {party: as_json(of_row(row)) for party, of_row in self.attributes.items()}
        given = np.array([rows.number(name, row) for name in CONTEXT], np.float32)
        shown = self._measured(self.matcher, row) if self.matcher else _Impression(row, given)
        np.copyto(shown.context, given, where=np.isnan(shown.context))
        requests[request_id][order_id] = replace(shown, attributes=texts)

    def _measured(self, matcher: Matcher, row: int) -> _Impression:
        """Computes a pair's features with no limits, since the user's own rules let it be shown."""
        rows, is_nearby = self.rows, self.scene is Scene.NEARBY
        departure_s, pickup_s = rows.number("departure_time", row), rows.number("pickup_time", row)
        now_s = departure_s or pickup_s or rows.number("time", row) or 0
        trip = Trip(
            "trip",
            rows.place("origin", row),
            None if is_nearby else rows.place("destination", row),
            Window(now_s, now_s + MAX_DURATION_S),
            scene=self.scene,
            max_detour_s=MAX_DURATION_S,
            max_approach_s=MAX_DURATION_S,
        )
        window = Window(pickup_s or now_s, now_s + MAX_DURATION_S)
        price_minor = round(rows.number("price_minor", row) or 0)
        order = Order(
            "order",
            rows.place("pickup", row),
            rows.place("dropoff", row),
            window,
            price_minor=price_minor,
        )
        snapped_trip = matcher.snapper.trip(trip, now_s)
        snapped_order = matcher.snapper.order(order, now_s)
        days = matcher.cost_model.weighted(snapped_trip.days, now_s)
        pairs = matcher.cost_model.pairs(days, snapped_order.days, now_s)
        matches = pairs.search(now_s).run().rows
        if not len(matches):
            reason = pairs.obstacles(now_s)[0].reason
            raise InvalidInput(reason, f"the pair is not feasible in this scene: {reason}.")
        context = np.array([matches[0][name] for name in CONTEXT], np.float32)
        # The places are the car's stops, so only the table can know the walks.
        context[_WALKS] = np.nan
        if departure_s is None or pickup_s is None:
            context[_DELAYS] = np.nan
        return _Impression(row, context, snapped_trip.cells, snapped_order.cells)

    def _response(self, shown: list[_Impression], sequence: int) -> Response:
        text, first = self.rows.text, shown[0]
        time_s = self._time_s(first)
        starts_s = self.rows.number("departure_time", first.row) or time_s
        query = Query(
            topic=Order.KIND,
            scene=self.scene.value,
            user_id=text("driver_id", first.row),
            query_id=text("trip_id", first.row),
            cell=first.trip_cells[0],
            end_cell=first.trip_cells[1],
            starts_s=starts_s,
            time_s=time_s,
        )
        features = np.full((len(shown), len(_NAMES)), np.nan, np.float32)
        features[:, : len(CONTEXT)] = [each.context for each in shown]
        features[:, -len(CALENDAR) :] = calendar(starts_s, self.zone)
        keys = (owner_key(Person(text("rider_id", each.row))) for each in shown)
        details = np.array(
            [(*each.order_cells, key, starts_s) for each, key in zip(shown, keys, strict=True)],
            _DETAILS,
        )
        return Response(
            request_id=text("request_id", first.row),
            query=query,
            ranker="imported",
            arms="",
            sequence=sequence,
            layout=_ImportedLayout(),
            listed_ids=[text("order_id", each.row) for each in shown],
            details=details,
            features=features,
            figures=features[:, FIGURE_COLUMNS],
            sample=features[:0],
            attributes={
                attributes_column(party): [each.attributes[party] for each in shown]
                for party in self.attributes
            },
        )

    def _events(self, response: Response, shown: list[_Impression]) -> list[Event]:
        query, events = response.query, []
        event = partial(
            Event,
            topic=query.topic,
            request_id=response.request_id,
            user_id=query.user_id,
            cell=query.cell,
        )
        for each, id, (a, b) in zip(
            shown, response.listed_ids, response.figures.tolist(), strict=True
        ):
            position = self.rows.count("position", each.row)
            position = 0 if position is None else position + self._counts_from_zero
            events.append(event(Kind.SHOWN, query.time_s, id, position=position, figures=(a, b)))
            events += (
                event(kind, query.time_s, id)
                for kind in _OUTCOMES
                if self.rows.number(kind.value, each.row)
            )
        return events

    @cached_property
    def _counts_from_zero(self) -> bool:
        return bool((self.rows.table.numbers("position") == 0).any())

    def _position(self, shown: _Impression) -> tuple[int, int]:
        return self.rows.count("position", shown.row) or 0, shown.row

    def _sorting_outcome(self, lists: list[list[_Impression]]) -> str:
        """Names an outcome whose rows come first in every request, or last in every one."""
        if self.rows.table.has("position"):
            return ""
        for name in (kind.value for kind in _OUTCOMES if self.rows.table.has(kind.value)):
            happened = self.rows.table.numbers(name) > 0
            steps = [np.diff(happened[[each.row for each in shown]].astype(int)) for shown in lists]
            changes = np.concatenate(steps)
            # With no request that changes both ways, the sum counts the requests that change.
            if abs(changes.sum()) == np.count_nonzero(changes) >= _MIN_SORTED_REQUESTS:
                return name
        return ""

    def _shuffled_position(self, shown: _Impression) -> int:
        ids = (self.rows.text(name, shown.row) for name in ("request_id", "order_id"))
        return xxh3_64_intdigest("/".join(ids).encode(errors="replace"))

    def _time_s(self, shown: _Impression) -> float:
        return self.rows.number("time", shown.row) or 0
