"""The targets: which stages the file has, how long each took, and the split by time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.eta.features import straight_line_m
from shunlu.eta.replay import Delivery
from shunlu.eta.stages import MILESTONES, PICKED_UP, REACHED, Span, spans_between, stage_notes
from shunlu.learning.split import Indices, split_by_time

MIN_DELIVERIES = 50
MIN_PER_SET = 5
TOP_SPEED_MPS = 200 / 3.6
# A place may be wrong by this much.
_PLACE_SLACK_M = 500
TRAIN_SHARE, VALIDATION_SHARE = 0.7, 0.15


class Durations(NamedTuple):
    deliveries: list[Delivery]
    """These are the deliveries that have any duration, in the order in which they were placed."""
    spans: list[Span]
    seconds: NDArray[np.float64]
    """There is a column for each span, with NaN where the duration is unknown or impossible."""
    train: Indices
    validation: Indices
    test: Indices
    notes: list[str]


def durations_of(every: Sequence[Delivery]) -> Durations:
    deliveries = [each for each in every if np.isfinite(each.times_s[1:]).any()]
    if len(deliveries) < MIN_DELIVERIES:
        columns = ", ".join(f"{milestone}_at" for milestone in MILESTONES[1:])
        message = f"{len(deliveries)} usable deliveries have any of {columns}."
        raise InvalidInput("NO_ROWS", f"{message} Training needs {MIN_DELIVERIES}.")
    notes = []
    if unfinished := len(every) - len(deliveries):
        notes.append(f"{unfinished:,} orders have no later time, and count only as backlog.")
    times_s = np.array([each.times_s for each in deliveries])
    if (too_fast := _too_fast(deliveries, times_s)).any():
        # Couriers who forget to confirm a pickup do so at the door. The total is still true.
        times_s[too_fast, PICKED_UP] = np.nan
        notes.append(
            f"Set aside picked_up_at of {too_fast.sum():,} deliveries, whose ride would be faster "
            "than 200 km/h. Their other times are used."
        )
    train, validation, test = sets = split_by_time(times_s[:, 0], (TRAIN_SHARE, VALIDATION_SHARE))
    milestones = _usable_milestones(times_s, sets, notes)
    spans = spans_between(milestones)
    seconds = np.column_stack([times_s[:, span.end] - times_s[:, span.start] for span in spans])
    notes += stage_notes(spans)
    return Durations(deliveries, spans, seconds, train, validation, test, notes)


def _too_fast(deliveries: Sequence[Delivery], times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    orders = [each.order for each in deliveries]
    straight_m = np.array([straight_line_m(order.pickup, order.dropoff) for order in orders])
    distance_m = np.fmin(straight_m, [order.distance_m for order in orders])
    ride_s = np.fmin.reduce(times_s[:, REACHED:], axis=1) - times_s[:, PICKED_UP]
    return np.asarray(distance_m - _PLACE_SLACK_M > TOP_SPEED_MPS * ride_s)


def _usable_milestones(
    times_s: NDArray[np.float64], sets: Sequence[Indices], notes: list[str]
) -> list[int]:
    milestones, is_known = [0], ~np.isnan(times_s)
    for milestone in range(1, len(MILESTONES)):
        has_both = is_known[:, milestones[-1]] & is_known[:, milestone]
        if all(has_both[rows].sum() >= MIN_PER_SET for rows in sets):
            milestones.append(milestone)
        elif count := is_known[:, milestone].sum():
            notes.append(
                f"{MILESTONES[milestone]}_at is left out: {count:,} rows have it, and the "
                f"training, validation and test sets, split by placed_at, each need {MIN_PER_SET}."
            )
    if len(milestones) < 2:
        raise InvalidInput("NO_ROWS", " ".join(["No stage can be learnt.", *notes]))
    return milestones
