"""Simulates a car on real roads, and the phone that reports where it is."""

from dataclasses import dataclass

import numpy as np

from shunlu._native import SnappedPoint
from shunlu.roads.network import Roads
from shunlu.safety.watch.points import Point
from shunlu_kernels.earth import Floats, to_space
from shunlu_kernels.trace_points import METRES_A_DEGREE

_TRIES = 200
# A car that drives away never gains more than this on its destination.
_AWAY_SLACK_S = 30
_CHECKED_EVERY_S = 10


@dataclass(frozen=True)
class Path:
    """A path has rows of (time_s, lat, lng), with linear interpolation between them."""

    rows: Floats

    @classmethod
    def at(cls, time_s: float, lat: float, lng: float) -> "Path":
        return cls(np.array([[time_s, lat, lng]]))

    @property
    def start_s(self) -> float:
        return float(self.rows[0, 0])

    @property
    def end_s(self) -> float:
        return float(self.rows[-1, 0])

    def places(self, times_s: Floats) -> Floats:
        columns = [np.interp(times_s, self.rows[:, 0], self.rows[:, i]) for i in (1, 2)]
        return np.column_stack(columns)

    def place(self, time_s: float) -> tuple[float, float]:
        lat, lng = self.places(np.array([time_s]))[0].tolist()
        return lat, lng

    def until(self, time_s: float) -> "Path":
        return Path(np.vstack([self.rows[self.rows[:, 0] < time_s], [time_s, *self.place(time_s)]]))

    def then(self, other: "Path") -> "Path":
        later = other.rows + np.array([self.end_s - other.start_s, 0, 0])
        return Path(np.vstack([self.rows, later]))

    def slowed(self, from_s: float, span_s: float, by_s: float) -> "Path":
        """Makes `span_s` take `by_s` longer: a jam, or with a tiny span a standstill."""
        times_s = np.union1d(self.rows[:, 0], [from_s, from_s + span_s])
        delays_s = by_s * np.clip((times_s - from_s) / span_s, 0, 1)
        return Path(np.column_stack([times_s + delays_s, self.places(times_s)]))

    def with_stand(self, from_s: float, for_s: float) -> "Path":
        return self.slowed(from_s, 0.01, for_s)


class Car:
    """A drive's `pace` is its duration as a multiple of the map's travel time."""

    def __init__(self, roads: Roads, random: np.random.Generator) -> None:
        self._roads = roads
        self._random = random
        self._middles = roads.streets.middles()[roads.map.drivable().reshape(-1, 2).any(axis=1)]
        points = to_space(roads.streets.lat_lng)
        along_m = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
        starts = roads.streets.shape_starts
        self._link_m = along_m[starts[1:] - 1] - along_m[starts[:-1]]

    def anchor(self, lat: float, lng: float) -> SnappedPoint:
        anchor = self._roads.map.snap(lat, lng, None, np.inf)
        assert anchor is not None
        return anchor

    def somewhere(self) -> SnappedPoint:
        return self.anchor(*self._middles[self._random.integers(len(self._middles))])

    def road_s(self, start: SnappedPoint, end: SnappedPoint) -> float:
        cost = self._roads.map.cost(start, end)
        return cost.duration_s if cost.reachable else np.inf

    def drive(self, start: SnappedPoint, end: SnappedPoint, pace: float) -> Path:
        shape = self._roads.map.shape(start, end)
        along_m = np.r_[0, np.cumsum(np.linalg.norm(np.diff(to_space(shape), axis=0), axis=1))]
        segments, spent_s = self._roads.map.steps(start, end)
        # The first and the last segment are driven only in part.
        at_speed_m = spent_s * self._roads.traffic.speed_kmh[segments] / 3.6
        driven_m = np.r_[0, np.cumsum(np.minimum(at_speed_m, self._link_m[segments // 2]))]
        driven_m *= along_m[-1] / max(driven_m[-1], 1e-9)
        times_s = pace * np.interp(along_m, driven_m, np.r_[0, np.cumsum(spent_s)])
        return Path(np.column_stack([times_s, shape]))

    def drive_away(
        self, start: SnappedPoint, goal: SnappedPoint, lost_s: float, pace: float
    ) -> Path | None:
        """Drives towards a random place until `lost_s` further from the goal, or returns None."""
        at_start_s = self.road_s(start, goal)
        for _ in range(_TRIES):
            target = self.somewhere()
            if not at_start_s + lost_s <= self.road_s(target, goal) < np.inf:
                continue
            path = self.drive(start, target, pace)
            times_s = np.arange(0, path.end_s, _CHECKED_EVERY_S * pace)
            for time_s, place in zip(times_s, path.places(times_s), strict=True):
                behind_s = self.road_s(self.anchor(*place), goal) - at_start_s
                if behind_s < -_AWAY_SLACK_S:
                    break
                if behind_s >= lost_s:
                    return path.until(time_s)
        return None


def reported(
    path: Path,
    random: np.random.Generator,
    every_s: float,
    noise_m: float,
    jump_probability: float = 0,
) -> list[Point]:
    """Samples GPS points with noise on every fix, and occasional jumps of about a kilometre."""
    times_s = np.arange(path.start_s, path.end_s + every_s, every_s)
    places = path.places(times_s)
    spread_m = np.where(random.random(len(times_s)) < jump_probability, 1000, noise_m)
    errors_deg = random.normal(0, spread_m[:, None], places.shape) / METRES_A_DEGREE
    errors_deg[:, 1] /= np.cos(np.radians(places[:, 0]))
    return [Point(*row) for row in np.column_stack([times_s, places + errors_deg]).tolist()]
