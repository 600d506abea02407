"""Proposes new riders for each trip, among the orders of a matcher's index."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from shunlu import _native
from shunlu.matching.assignment.highest_score import highest_score
from shunlu.matching.assignment.problem import (
    MAX_ORDERS,
    MAX_TRIPS,
    AssignOptions,
    Objective,
    Offer,
    Proposal,
    Solution,
    TripDay,
    too_large,
)
from shunlu.matching.matcher import Matcher
from shunlu.matching.obstacles import Obstacle
from shunlu.stopwatch import Stopwatch
from shunlu.threads import core_count

# About this long goes on each trip's plan after the search, which leaves time for that.
_PLAN_S = 0.0004
# For the roads' hub labels, and as much again for the insertions that have been tried.
_MAX_CACHE_BYTES = 512 << 20
# A late answer is better than one that is worse than booking in turn.
_MIN_START_LIMIT_S = 10
_CUT_SHORT = Obstacle(
    "TIME_LIMIT",
    "The time ran out before every order had been tried once. Raise the time limit, or assign a "
    "shorter period.",
)


def solve(
    matcher: Matcher,
    trip_days: Iterable[TripDay],
    options: AssignOptions,
    now_s: float,
    stopwatch: Stopwatch,
) -> Solution:
    """The time limit counts from the stopwatch's start."""
    orders = _native.OrderSelection(
        book=matcher.index.orders,
        ids=options.order_ids,
        from_s=options.from_s,
        until_s=options.until_s,
        now_s=now_s,
    )
    in_time = (each for each in trip_days if orders.may_be_in_time_for(each.day))
    days = list(islice(in_time, MAX_TRIPS + 1))
    if len(days) > MAX_TRIPS:
        raise too_large(MAX_TRIPS, "trips")
    days.sort(key=lambda each: (each.trip.id, each.day.earliest_s))
    weighted = matcher.cost_model.weighted([each.day for each in days], now_s)
    problem = _native.AssignmentProblem([each.trip for each in weighted], orders)
    if problem.order_count > MAX_ORDERS:
        raise too_large(MAX_ORDERS, "orders")
    problem.prepare(
        snap_radius_m=matcher.settings.snap_radius_m,
        max_label_bytes=_MAX_CACHE_BYTES,
        threads=core_count(),
    )
    stopwatch.lap("place")
    try:
        if options.objective is Objective.HIGHEST_SCORE:
            solution = highest_score(matcher, problem, days, now_s)
        else:
            solution = _most_riders(matcher, problem, days, options, stopwatch.total_s())
    except _native.TooManyPairs:
        raise too_large(_native.MAX_PAIRS, "pairs of a trip and an order that may fit") from None
    stopwatch.lap("solve")
    return replace(solution, missing_order_ids=orders.missing_ids)


def _most_riders(
    matcher: Matcher,
    problem: _native.AssignmentProblem,
    days: list[TripDay],
    options: AssignOptions,
    elapsed_s: float,
) -> Solution:
    planning_s = min(_PLAN_S * min(len(days), problem.order_count), options.time_limit_s / 4)
    found = problem.assign(
        start_limit_s=max(options.time_limit_s - elapsed_s, _MIN_START_LIMIT_S),
        limit_s=options.time_limit_s - elapsed_s - planning_s,
        steps=options.steps,
        seed=options.seed,
        threads=core_count(),
        max_tree_bytes=_MAX_CACHE_BYTES,
        max_shift_s=matcher.settings.max_pickup_shift_s,
    )
    return Solution(
        proposals=[Proposal(days[trip], list(map(_offer, riders))) for trip, riders in found.trips],
        trip_count=len(days),
        order_count=problem.order_count,
        pair_count=found.pair_count,
        upper_bound=found.upper_bound,
        in_turn_count=found.in_turn_count,
        step_count=found.step_count,
        fallbacks=[] if found.has_tried_all else [_CUT_SHORT],
    )


def _offer(rider: _native.NewRider) -> Offer:
    return Offer(rider.order_id, rider.points, rider.promised_pickup_s is not None)
