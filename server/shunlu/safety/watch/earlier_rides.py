"""What a trip keeps of its earlier rides, which are judged no more."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np

from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.points import Point, unpacked
from shunlu_kernels.trace_points import DRIVER, POINT, Rows, compress_in_time


class CompressedTrack(msgspec.Struct, frozen=True, gc=False):
    """The compressed points of every phone."""

    zero_s: float
    riders: tuple[str, ...]
    points: bytes

    @classmethod
    def of(
        cls, zero_s: float, riders: tuple[str, ...], rows: Rows, tolerance_m: float
    ) -> "CompressedTrack":
        phones = (rows[rows["phone"] == phone] for phone in range(len(riders) + 1))
        kept = [each[compress_in_time(each, float(tolerance_m))].tobytes() for each in phones]
        return cls(zero_s, riders, b"".join(kept))

    def of_phone(self, phone: int) -> list[Point]:
        return unpacked(np.frombuffer(self.points, POINT), phone, self.zero_s)

    @property
    def end_s(self) -> float:
        return self.zero_s + int(np.frombuffer(self.points, POINT)["ms"].max(initial=0)) / 1000


class EarlierRides(msgspec.Struct, frozen=True, gc=False):
    tracks: tuple[CompressedTrack, ...]
    alerts: tuple[Alert, ...]

    def since(self, time_s: float) -> "EarlierRides":
        """Every alert stays, since one that vanished would count as withdrawn."""
        recent = (track for track in self.tracks if track.points and track.end_s >= time_s)
        return EarlierRides(tuple(recent), self.alerts)


def driver_points(tracks: Iterable[CompressedTrack]) -> list[Point]:
    return [point for track in tracks for point in track.of_phone(DRIVER)]


def rider_points(tracks: Iterable[CompressedTrack]) -> dict[str, list[Point]]:
    by_rider: dict[str, list[Point]] = defaultdict(list)
    for track in tracks:
        for phone, id in enumerate(track.riders, 1):
            by_rider[id] += track.of_phone(phone)
    return dict(by_rider)
