"""What is to be learnt: which stages the file shows, and how long each took."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.eta.features import straight_line_m
from shunlu.eta.replay import Delivery
from shunlu.eta.stages import MOMENTS, PICKED_UP, REACHED, Span, merger_notes, spans_between

MIN_DELIVERIES = 50
MIN_IN_A_PART = 5
TOP_SPEED_MPS = 200 / 3.6
# A place may be wrong by this much.
_PLACE_SLACK_M = 500
_PART_ENDS = 0.7, 0.85


class Parts(NamedTuple):
    """The deliveries are split by time into these parts."""

    train: slice
    validation: slice
    test: slice


class Durations(NamedTuple):
    deliveries: list[Delivery]
    """Those that show any duration."""
    spans: list[Span]
    seconds: NDArray[np.float64]
    """A column for each span. NaN where it is unknown or impossible."""
    parts: Parts
    notes: list[str]


def durations_of(every: Sequence[Delivery]) -> Durations:
    deliveries = [each for each in every if np.isfinite(each.times_s[1:]).any()]
    if len(deliveries) < MIN_DELIVERIES:
        raise InvalidInput(
            "NO_ROWS",
            f"{len(deliveries)} usable deliveries have any of "
            f"{', '.join(f'{moment}_at' for moment in MOMENTS[1:])}. "
            f"Training needs {MIN_DELIVERIES}.",
        )
    notes = []
    if unfinished := len(every) - len(deliveries):
        notes.append(f"{unfinished:,} orders have no later time, and count only as backlog.")
    times_s = np.array([each.times_s for each in deliveries])
    if (too_fast := _too_fast(deliveries, times_s)).any():
        # Couriers who forget to confirm a pickup do so at the door. The total is still true.
        times_s[too_fast, PICKED_UP] = np.nan
        notes.append(
            f"Set aside picked_up_at of {too_fast.sum():,} deliveries, whose ride would be faster "
            "than 200 km/h. Their other times count."
        )
    first, second = (round(end * len(deliveries)) for end in _PART_ENDS)
    parts = Parts(slice(0, first), slice(first, second), slice(second, len(deliveries)))
    moments = _shown_moments(times_s, parts, notes)
    spans = spans_between(moments)
    seconds = np.column_stack([times_s[:, span.end] - times_s[:, span.start] for span in spans])
    return Durations(deliveries, spans, seconds, parts, [*notes, *merger_notes(spans)])


def _too_fast(deliveries: Sequence[Delivery], times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    orders = [each.order for each in deliveries]
    straight_m = np.array([straight_line_m(order.pickup, order.dropoff) for order in orders])
    distance_m = np.fmin(straight_m, [order.distance_m for order in orders])
    ride_s = np.fmin.reduce(times_s[:, REACHED:], axis=1) - times_s[:, PICKED_UP]
    return np.asarray(distance_m - _PLACE_SLACK_M > TOP_SPEED_MPS * ride_s)


def _shown_moments(times_s: NDArray[np.float64], parts: Parts, notes: list[str]) -> list[int]:
    moments, is_known = [0], ~np.isnan(times_s)
    for moment in range(1, len(MOMENTS)):
        has_both = is_known[:, moments[-1]] & is_known[:, moment]
        if all(has_both[part].sum() >= MIN_IN_A_PART for part in parts):
            moments.append(moment)
        elif count := is_known[:, moment].sum():
            notes.append(
                f"{MOMENTS[moment]}_at is left out: {count:,} rows have it, and too few of them "
                "lie in each part of the time split."
            )
    if len(moments) < 2:
        raise InvalidInput("NO_ROWS", " ".join(["No stage can be learnt.", *notes]))
    return moments
