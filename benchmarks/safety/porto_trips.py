"""Real Porto taxi trips (ECML/PKDD 2015), and the same trips with trouble spliced in."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shunlu.safety.watch.points import Point
from shunlu.simulator import trace_driving
from shunlu.simulator.trace_driving import Car, reported
from shunlu.tables import Column, read_table
from shunlu_kernels.trace_points import METRES_A_DEGREE

EVERY_S = 15
LOST_S, STAND_S = 8 * 60, 15 * 60
NOISE_M = 8
DRIFT_M, DRIFT_S = 30, 60
JUMP_M, JUMP_S, JUMP_EVERY_S = 100, 20, 240
# A trip has a middle to splice into if it lasts two minutes.
FEWEST_SPLICED_POINTS = 9


@dataclass(frozen=True)
class TaxiTrip:
    id: str
    points: list[Point]
    destination: tuple[float, float]
    trouble_s: float = np.nan


def taxi_trips(data: Path, *, validation: bool) -> list[TaxiTrip]:
    """Every trip with two points or more. Even taxi numbers are for tuning, odd ones the test."""
    names = {"TRIP_ID": "text", "TAXI_ID": "integer", "TIMESTAMP": "integer", "POLYLINE": "text"}
    columns = [Column(name, kind) for name, kind in names.items()]
    table = read_table(data / "porto/trips_2013-07-01.csv.gz", columns, timezone="UTC")
    trips = []
    for id, taxi, start_s, line in zip(
        table.texts("TRIP_ID"),
        table.integers("TAXI_ID"),
        table.integers("TIMESTAMP"),
        map(json.loads, table.texts("POLYLINE")),
        strict=True,
    ):
        if (taxi % 2 == 0) == validation and len(line) >= 2:
            points = [Point(start_s + EVERY_S * i, lat, lng) for i, (lng, lat) in enumerate(line)]
            trips.append(TaxiTrip(id, points, points[-1][1:]))
    return trips


def with_departure(trip: TaxiTrip, car: Car, random: np.random.Generator) -> TaxiTrip | None:
    """It ends as the eighth minute is lost. The car keeps the pace of the real trip."""
    if (cut := _middle(trip, random)) is None:
        return None
    first, turn, goal = trip.points[0], trip.points[cut], car.anchor(*trip.destination)
    mapped_s = car.road_s(car.anchor(first.lat, first.lng), goal)
    pace = np.clip((trip.points[-1].time_s - first.time_s) / max(mapped_s, 1), 1, 2.5)
    away = car.drive_away(car.anchor(turn.lat, turn.lng), goal, LOST_S, pace)
    if away is None:
        return None
    added = reported(trace_driving.Path.at(*turn).then(away), random, EVERY_S, NOISE_M)
    return replace(trip, points=trip.points[: cut + 1] + added[1:], trouble_s=turn.time_s)


def with_stand(trip: TaxiTrip, random: np.random.Generator) -> TaxiTrip | None:
    if (cut := _middle(trip, random)) is None:
        return None
    halt = trip.points[cut]
    standing = trace_driving.Path(np.array([halt, halt._replace(time_s=halt.time_s + STAND_S)]))
    added = reported(standing, random, EVERY_S, NOISE_M)[1:]
    rest = [point._replace(time_s=point.time_s + STAND_S) for point in trip.points[cut + 1 :]]
    return replace(trip, points=trip.points[: cut + 1] + added + rest, trouble_s=halt.time_s)


def with_phone_noise(trip: TaxiTrip, random: np.random.Generator) -> TaxiTrip:
    """Adds drift along each axis, as an Ornstein-Uhlenbeck process, and jumps that last a while."""
    rows = np.array(trip.points)
    errors_m = np.empty((len(rows), 2))
    drift_m, jump_m, jump_ends_s = random.normal(0, DRIFT_M, 2), np.zeros(2), -np.inf
    for i, step_s in enumerate(np.diff(rows[:, 0], prepend=rows[0, 0])):
        kept = np.exp(-step_s / DRIFT_S)
        drift_m = kept * drift_m + np.sqrt(1 - kept**2) * random.normal(0, DRIFT_M, 2)
        if random.random() < step_s / JUMP_EVERY_S:
            angle = random.uniform(0, 2 * np.pi)
            jump_m = JUMP_M * np.array([np.cos(angle), np.sin(angle)])
            jump_ends_s = rows[i, 0] + JUMP_S
        errors_m[i] = drift_m + (jump_m if rows[i, 0] < jump_ends_s else 0)
    rows[:, 1:] += errors_m / (METRES_A_DEGREE * np.array([1, np.cos(np.radians(rows[0, 1]))]))
    return replace(trip, points=[Point(*row) for row in rows.tolist()])


def _middle(trip: TaxiTrip, random: np.random.Generator) -> int | None:
    count = len(trip.points)
    return int(count * random.uniform(0.3, 0.7)) if count >= FEWEST_SPLICED_POINTS else None
