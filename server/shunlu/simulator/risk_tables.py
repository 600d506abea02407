"""Writes simulated bookings, disputes, positions, chat and calls as training tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shunlu.safety.labels import RISKS
from shunlu.simulator.cancellations import SimulatedBooking, simulate_bookings
from shunlu.simulator.disputes import simulate_dispute
from shunlu.tables import write_table

_PLACES = ("pickup_lat", "pickup_lng", "dropoff_lat", "dropoff_lng")
_JOURNEY = (*_PLACES, "accepted_time", "pickup_time")
_HEADERS = {
    "bookings": ("trip_id", *_JOURNEY, "booked_time", "driver_id", "rider_id", "channel", *RISKS),
    "disputes": ("trip_id", *_JOURNEY, "end_time", "cancelled_by", "responsible"),
    "positions": ("trip_id", "party", "time", "lat", "lng"),
    "chat": ("trip_id", "sender", "time", "text"),
    "calls": ("trip_id", "caller", "time", "transcript", "duration_s"),
}

Row = tuple[Any, ...]


def write_risk_tables(folder: Path, count: int, seed: int) -> dict[str, int]:
    """Returns how many rows each file has."""
    random = np.random.default_rng(seed)
    tables: dict[str, list[Row]] = {name: [] for name in _HEADERS}
    for number, booking in enumerate(simulate_bookings(count, random), 1):
        for name, row in _rows(booking, random):
            tables[name].append((f"trip-{number}", *row))
    for name, header in _HEADERS.items():
        columns = {c: _column(c, [row[at] for row in tables[name]]) for at, c in enumerate(header)}
        write_table(folder / f"{name}.csv", columns)
    return {f"{name}.csv": len(rows) for name, rows in tables.items()}


def _rows(booking: SimulatedBooking, random: np.random.Generator) -> Iterator[tuple[str, Row]]:
    ends = booking.pickup.lat, booking.pickup.lng, booking.dropoff.lat, booking.dropoff.lng
    journey = *ends, booking.accepted_s, booking.pickup_s
    people = f"driver-{booking.driver}", f"rider-{booking.rider}"
    outcomes = map(int, booking.happened.values())
    yield "bookings", (*journey, booking.booked_s, *people, booking.channel, *outcomes)

    talks = [booking.talk]
    if booking.happened["cancellation"] or booking.happened["complaint"]:
        dispute = simulate_dispute(booking, random)
        talks.append(dispute.talk)
        cancelled_by = str(dispute.cancelled_by or "")
        yield "disputes", (*journey, dispute.end_s, cancelled_by, dispute.responsible)
        for party, points in dispute.points.items():
            yield from (("positions", (party.value, *point)) for point in points)
    for talk in talks:
        yield from (("chat", (m.party.value, m.time_s, m.text)) for m in talk.messages or ())
        yield from (
            ("calls", (c.party.value, c.time_s, c.text, c.duration_s)) for c in talk.calls or ()
        )


def _column(name: str, values: Sequence[Any]) -> Any:
    return np.array(values, np.int64).astype("datetime64[s]") if name.endswith("time") else values
