"""Reads tables of points and stops into trips, and writes alerts as a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Datum, Place, checked_place
from shunlu.roads.network import Roads
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.clocks import align_spans
from shunlu.safety.watch.measuring import STOP_SNAP_RADIUS_M
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import ReportedPoint, reported_point, unpacked
from shunlu.safety.watch.trip import MAX_TRIP_S, WatchedTrip
from shunlu.tables import (
    Column,
    ReadOptions,
    Rows,
    TableSource,
    place_columns,
    read_rows,
    write_table,
)
from shunlu.tables.columns import bare
from shunlu.tables.database import Values
from shunlu_kernels.trace_points import DRIVER

_TRIP_ID = Column("trip_id", "text", synonyms=("trace_id", "ride_id", "order_id", "trip"))
_RIDER_ID = Column("rider_id", "text", required=False)
POINT_COLUMNS = (
    _TRIP_ID,
    Column("time", "time", synonyms=("timestamp", "datetime", "time_s", "recorded_at", "t")),
    *place_columns(""),
    Column("phone", "text", required=False, synonyms=("party", "role")),
    _RIDER_ID,
    Column("accuracy_m", "number", required=False, synonyms=("accuracy", "horizontal_accuracy")),
)
STOP_COLUMNS = (
    _TRIP_ID,
    *place_columns("", "stop", "destination", "dropoff"),
    Column("kind", "text", required=False),
    Column("sequence", "number", required=False, synonyms=("stop_sequence",)),
    _RIDER_ID,
)
_IS_RIDER = {"": False, "driver": False, "rider": True, "passenger": True}
_IS_PICKUP = {"": False, "dropoff": False, "destination": False, "pickup": True}


class _Row(NamedTuple):
    number: int
    rider_id: str | None
    """The driver's phone has None."""
    point: ReportedPoint


def read_trips(
    points: TableSource, stops: TableSource | None, reading: ReadOptions
) -> tuple[list[WatchedTrip], list[str]]:
    """Returns the trips in the order of their starts, and notes on what was set aside."""
    planned, lines = _read_stops(stops, reading) if stops else ({}, [])
    rows = read_rows(points, "points", POINT_COLUMNS, reading)
    by_trip = defaultdict(list)
    for index, row in rows.each(lambda index: _point(rows, index, reading.datum)).items():
        by_trip[rows.text("trip_id", index)].append(row)
    rows.require_some()
    trips = []
    for id, found in by_trip.items():
        trip = attempt(_trip, id, _near_in_time(rows, found), planned.get(id, ()))
        if isinstance(trip, InvalidInput):
            for row in found:
                rows.table.reject(row.number, trip)
        else:
            trips.append(trip)
    rows.require_some()
    lines += [*rows.summary(), *rows.table.left_out()]
    if stops and (unplanned := len(by_trip.keys() - planned.keys())):
        lines.append(
            f"Not in {stops.name}, and so bound for their last point: {unplanned:,} trips."
        )
    return sorted(trips, key=lambda trip: (trip.start_s, trip.id)), lines


def check_on_map(trips: Sequence[WatchedTrip], roads: Roads) -> list[str]:
    """Notes the trips with a stop off the map. If every trip has one, the map is wrong."""
    errors = []
    for trip in trips:
        field = f"trip {trip.id}"
        found = (attempt(roads.snap, stop.place, field, STOP_SNAP_RADIUS_M) for stop in trip.stops)
        errors += [each for each in found if isinstance(each, InvalidInput)][:1]
    if len(errors) == len(trips):
        raise InvalidInput("OFF_ROAD", f"Every trip has a stop off the map, such as {errors[0]}")
    if not errors:
        return []
    return [f"Off the map, and measured by straight lines: {len(errors):,}, such as {errors[0]}"]


def write_alerts(path: Path, alerts: Sequence[Alert], datum: Datum) -> None:
    def times(times_s: Iterable[float | None]) -> Values:
        return np.array([t if t is None else round(1000 * t) for t in times_s], "datetime64[ms]")

    places = (a.place and datum.from_wgs84(a.place.lat, a.place.lng) for a in alerts)
    lat, lng = np.array([place or (np.nan, np.nan) for place in places]).reshape(-1, 2).T
    columns: dict[str, Values] = {
        "trip_id": [alert.trip_id for alert in alerts],
        "time": times(alert.time_s for alert in alerts),
        "kind": [alert.kind.value for alert in alerts],
        "start_time": times(alert.start_s for alert in alerts),
        "end_time": times(alert.end_s for alert in alerts),
        "lat": lat,
        "lng": lng,
        "rider_id": [alert.rider_id for alert in alerts],
        "source": [alert.source for alert in alerts],
        "chance": np.array([alert.chance for alert in alerts], np.float64),
        "reason_codes": [" ".join(each.code for each in alert.reasons) for alert in alerts],
        "reasons": [" ".join(each.sentence for each in alert.reasons) for alert in alerts],
    }
    write_table(path, columns)


def alert_counts(trips: Sequence[WatchedTrip]) -> list[list[str]]:
    """Returns a table of the alerts and the flagged trips, by kind."""
    alerts = Counter(alert.kind for trip in trips for alert in trip.alerts)
    flagged = Counter(kind for trip in trips for kind in {alert.kind for alert in trip.alerts})
    rows = [
        [kind, f"{alerts[kind]:,}", f"{flagged[kind]:,}", f"{flagged[kind] / len(trips):.1%}"]
        for kind in AlertKind
    ]
    return [["kind", "alerts", "trips", f"of {len(trips):,}"], *rows]


def _point(rows: Rows, index: int, datum: Datum) -> _Row:
    place, time_s = _place(rows, index, datum), rows.number("time", index)
    assert time_s is not None
    rider_id = rows.text("rider_id", index) if _meaning(rows, "phone", index, _IS_RIDER) else None
    accuracy_m = rows.number("accuracy_m", index) or 0
    return _Row(index, rider_id, reported_point(time_s, place.lat, place.lng, accuracy_m, ""))


def _read_stops(
    path: TableSource, reading: ReadOptions
) -> tuple[dict[str, list[PlannedStop]], list[str]]:
    rows = read_rows(path, "stops", STOP_COLUMNS, reading)

    def stop(index: int) -> PlannedStop:
        is_pickup = _meaning(rows, "kind", index, _IS_PICKUP)
        return PlannedStop(
            _place(rows, index, reading.datum), is_pickup, rows.text("rider_id", index)
        )

    stops, by_trip = rows.each(stop), defaultdict(list)
    rows.require_some()
    for index in sorted(stops, key=lambda index: rows.number("sequence", index) or 0):
        by_trip[rows.text("trip_id", index)].append(stops[index])
    return by_trip, rows.summary()


def _place(rows: Rows, index: int, datum: Datum) -> Place:
    lat, lng = rows.number("lat", index), rows.number("lng", index)
    return checked_place(lat or 0, lng or 0, None, datum, "lat, lng")


def _meaning(rows: Rows, name: str, index: int, meanings: Mapping[str, bool]) -> bool:
    word = bare(rows.text(name, index))
    if word not in meanings:
        raise InvalidInput("BAD_VALUE", f"is none of {', '.join(filter(None, meanings))}.", name)
    return meanings[word]


def _near_in_time(rows: Rows, found: list[_Row]) -> list[_Row]:
    """Sets aside outlying times, so that an unset clock cannot make a trip decades long."""
    middle_s, near = _middle_s(found), []
    for row in found:
        if abs(row.point.time_s - middle_s) <= MAX_TRIP_S / 2:
            near.append(row)
        else:
            message = f"is more than {MAX_TRIP_S // 7200} hours from the middle of its trip."
            rows.table.reject(row.number, InvalidInput("BAD_TIME", message, "time"))
    return near


def _middle_s(found: list[_Row]) -> float:
    """The driver's clock decides, since the watch is of the driver's track."""
    by_phone = defaultdict(list)
    for row in found:
        by_phone[row.rider_id].append(row.point.time_s)
    middles_s = {phone: median_low(times_s) for phone, times_s in by_phone.items()}
    return middles_s.get(None) or median_low(middles_s.values())


def _trip(id: str, found: list[_Row], stops: Sequence[PlannedStop]) -> WatchedTrip:
    # A table has no start time, and a rider's earlier points may be those of a slow clock.
    first = min(found, key=lambda row: (row.rider_id is not None, row.point)).point
    trip = WatchedTrip.starting(
        id, first.time_s, stops or [PlannedStop(Place(first.lat, first.lng))]
    )
    by_phone = defaultdict(list)
    for row in found:
        by_phone[DRIVER if row.rider_id is None else trip.phone_of(row.rider_id)].append(row.point)
    for phone, points in by_phone.items():
        trip.add_points(phone, points)
    align_spans(trip)
    if not stops:
        last = unpacked(trip.valid_points(), min(by_phone), trip.zero_s)[-1]
        trip.change_stops(first.time_s, [PlannedStop(Place(last.lat, last.lng))])
    return trip
