"""Trips under watch, and the traces of those that are over, as records of the store."""

from enum import StrEnum

import msgspec
import numpy as np

from shunlu.safety.conversation import Conversation
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.plans import Plan
from shunlu.safety.watch.points import Point, unpacked
from shunlu.safety.watch.trip import Trip
from shunlu_kernels.trace_points import DRIVER, POINT, compress_in_time
from shunlu_kernels.trace_scores import MEASURE

# The number is the version of the payload.
WATCH, TRACE = "safety.watch.1", "safety.trace.1"


class Saved(msgspec.Struct, frozen=True, gc=False):
    """With its measures, so that a new map or model does not judge the past again."""

    plans: tuple[Plan, ...]
    riders: tuple[str, ...]
    points: bytes
    conversation: Conversation
    newest_s: float
    is_silent: bool
    measures: bytes
    alerts: tuple[Alert, ...]
    raised: int
    told_ids: tuple[str, ...]
    active_s: float

    @classmethod
    def of(cls, trip: Trip, told_ids: tuple[str, ...], active_s: float) -> "Saved":
        return cls(
            trip.plans,
            trip.riders,
            trip.points.tobytes(),
            trip.conversation,
            trip.newest_s,
            trip.is_silent,
            trip.measures.tobytes(),
            trip.alerts,
            trip.raised,
            told_ids,
            active_s,
        )

    def trip(self, id: str) -> Trip:
        # Copies, since a kernel would be compiled again for arrays that are read-only.
        return Trip(
            id,
            self.plans,
            self.riders,
            np.frombuffer(self.points, POINT).copy(),
            self.conversation,
            self.newest_s,
            self.is_silent,
            np.frombuffer(self.measures, MEASURE).copy(),
            self.alerts,
            self.raised,
        )


class State(StrEnum):
    WATCHED = "watched"
    ENDED = "ended"
    EXPIRED = "expired"


class Trace(msgspec.Struct, frozen=True, gc=False):
    state: State
    zero_s: float
    riders: tuple[str, ...]
    points: bytes
    alerts: tuple[Alert, ...]
    expires_s: float | None

    @classmethod
    def of(cls, trip: Trip, state: State, tolerance_m: float, expires_s: float | None) -> "Trace":
        phones = range(len(trip.riders) + 1)
        tracks = (trip.points[trip.points["phone"] == phone] for phone in phones)
        kept = [track[compress_in_time(track, float(tolerance_m))].tobytes() for track in tracks]
        return cls(state, trip.zero_s, trip.riders, b"".join(kept), trip.alerts, expires_s)

    def driver_points(self) -> list[Point]:
        return unpacked(np.frombuffer(self.points, POINT), DRIVER, self.zero_s)

    def rider_points(self) -> dict[str, list[Point]]:
        rows = np.frombuffer(self.points, POINT)
        return {id: unpacked(rows, phone, self.zero_s) for phone, id in enumerate(self.riders, 1)}
