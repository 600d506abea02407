"""Gives each trip one order at most, so that the sum of the ranker's scores is greatest."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shunlu import _native
from shunlu.matching.assignment.bipartite import max_weight_matching
from shunlu.matching.assignment.problem import Offer, Proposal, Solution, TripDay
from shunlu.matching.batches import SearchPool, only
from shunlu.matching.matcher import Matcher
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.ranking.ranker import RankingRequest
from shunlu.matching.ranking.rules import Scores
from shunlu.matching.snapped import Snapped
from shunlu.stopwatch import Stopwatch
from shunlu.threads import default_search_threads


def highest_score(
    matcher: Matcher, problem: _native.AssignmentProblem, days: list[TripDay], now_s: float
) -> Solution:
    """Scores every feasible pair, and not only those on a shortlist."""

    def score(
        trips: Sequence[int],
    ) -> list[tuple[NDArray[np.uint32], Scores, list[tuple[str, str]]]]:
        requests = [
            RankingRequest(
                problem.search(trip),
                matcher.ranking_context(days[trip].trip, _on_its_day(days[trip]), now_s),
                # The shortlist grows to hold the limit.
                limit=problem.order_count,
            )
            for trip in trips
        ]
        rankings = (only([each]) for each in matcher.rankers.rank(requests, Stopwatch()))
        return [
            (problem.numbers(trip, each.rows), each.rows["score"].copy(), each.fallbacks)
            for trip, each in zip(trips, rankings, strict=True)
        ]

    scored, pair_count = [], 0
    for part in SearchPool(default_search_threads()).map(score, range(len(days))):
        scored += part
        if (pair_count := pair_count + sum(len(each[0]) for each in part)) > _native.MAX_PAIRS:
            raise _native.TooManyPairs
    if not pair_count:
        return Solution([], len(days), problem.order_count)

    numbers, scores_by_trip, fallbacks = zip(*scored, strict=True)
    trips = np.repeat(np.arange(len(days)), list(map(len, numbers)))
    orders, scores = np.concatenate(numbers), np.concatenate(scores_by_trip)
    return Solution(
        proposals=[
            Proposal(days[trips[i]], [Offer(problem.order_id(orders[i]))], float(scores[i]))
            for i in max_weight_matching(trips, orders, scores)
        ],
        trip_count=len(days),
        order_count=problem.order_count,
        pair_count=pair_count,
        upper_bound=min(len(np.unique(trips)), len(np.unique(orders))),
        fallbacks=[Obstacle(*each) for each in sorted({*chain.from_iterable(fallbacks)})],
    )


def _on_its_day(day: TripDay) -> Snapped[_native.Trip]:
    return replace(day.snapped, starts_s=day.day.earliest_s)
