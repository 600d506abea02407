"""Assigns orders and trips that are read from tables, as if all were known beforehand."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shunlu import _native
from shunlu.geo import Datum
from shunlu.matching.assignment.problem import (
    DEFAULT_TIME_LIMIT_S,
    MAX_TIME_LIMIT_S,
    AssignOptions,
    Solution,
    TripDay,
)
from shunlu.matching.assignment.recheck import Assigned, recheck
from shunlu.matching.assignment.solver import solve
from shunlu.matching.files import STOP_DIGITS, TIMES, as_seconds
from shunlu.matching.items import ENDS, Order, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.snapped import Snapped
from shunlu.stopwatch import Stopwatch
from shunlu.tables import write_table

_TRIPS_A_SECOND, _ORDERS_A_SECOND = 500, 5000
_DETOUR_DIGITS = {"detour_s": 1, "detour_m": 1}


def default_time_limit_s(trip_count: int, order_count: int, steps: int | None) -> float:
    if steps is not None:
        return MAX_TIME_LIMIT_S
    return max(trip_count / _TRIPS_A_SECOND, order_count / _ORDERS_A_SECOND, DEFAULT_TIME_LIMIT_S)


def assign_all(
    matcher: Matcher,
    trips: Sequence[tuple[Trip, Snapped[_native.Trip]]],
    orders: Sequence[Order],
    options: AssignOptions,
    now_s: float = 0,
) -> tuple[Solution, list[Assigned]]:
    """The matcher's index holds the orders."""
    days = (TripDay(trip, snapped, snapped.days[0]) for trip, snapped in trips)
    solution = solve(matcher, days, options, now_s, Stopwatch())
    by_id = {order.id: order for order in orders}
    return solution, [
        recheck(matcher, each, each.day.trip, by_id, now_s) for each in solution.proposals
    ]


def write_assignment(path: Path, assigned: Sequence[Assigned], datum: Datum) -> None:
    rows = [row for each in assigned for row in _rows(each, datum)]

    def column(name: str, digits: int) -> Any:
        return np.round(np.array([row[name] for row in rows], float), digits)

    has_scores = any(each.proposal.score is not None for each in assigned)
    write_table(
        path,
        {
            **{name: [row[name] for row in rows] for name in ("trip_id", "order_id")},
            **({"score": column("score", 6)} if has_scores else {}),
            **{name: column(name, digits) for name, digits in _DETOUR_DIGITS.items()},
            **{name: as_seconds(column(name, 0)) for name in TIMES},
            **{name: column(name, digits) for name, digits in STOP_DIGITS.items()},
            **{f"{end}_index": column(f"{end}_index", 0).astype(int) for end in ENDS},
        },
    )


def summary(
    solution: Solution, assigned: Sequence[Assigned], order_count: int, trip_count: int
) -> list[str]:
    served = sum(len(each.riders) for each in assigned)
    lines = [
        f"{served:,} of {order_count:,} orders ride with {sum(bool(a.plan) for a in assigned):,} "
        f"of {trip_count:,} trips, and add {sum(a.added_s for a in assigned) / 60:,.0f} minutes "
        "of driving."
    ]
    if in_turn := solution.in_turn_count:
        lines.append(
            f"Booking each order in turn serves {in_turn:,}, so the gain is "
            f"{served / in_turn - 1:+.1%}. The upper bound is {solution.upper_bound:,}."
        )
    elif not served:
        lines.append("No order fits any trip. `shunlu match` counts the reasons.")
    return lines + [each.message for each in solution.fallbacks]


def _rows(assigned: Assigned, datum: Datum) -> Iterator[dict[str, Any]]:
    """Yields a row for each rider, in the order of the pickups."""
    if not (plan := assigned.plan):
        return
    stops = plan.trip.stops
    for rider in sorted(assigned.riders, key=lambda each: plan.pickup_s(each.order_id)):
        row = {
            "trip_id": assigned.trip_id,
            "order_id": rider.order_id,
            "score": assigned.proposal.score,
            "detour_s": rider.detour_s,
            "detour_m": rider.detour_m,
            "departure_time": plan.departure_s,
            "arrival_time": plan.arrival_s,
        }
        own = [i for i, stop in enumerate(stops) if stop.order_id == rider.order_id]
        for end, index in zip(ENDS, own, strict=True):
            place = stops[index].place
            assert place
            lat, lng = datum.from_wgs84(place.lat, place.lng)
            row |= {
                f"{end}_time": plan.stop_times_s[index],
                f"{end}_point_lat": lat,
                f"{end}_point_lng": lng,
                f"{end}_walk_m": stops[index].walk_m,
                f"{end}_index": index,
            }
        yield row
