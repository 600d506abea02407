"""Matches trips and orders that are read from tables, at the tables' own times."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.geo import Datum
from shunlu.matching.attribute_columns import AttributesOfRow
from shunlu.matching.batches import (
    Failure,
    SearchPool,
    for_each,
    only,
    with_inputs,
)
from shunlu.matching.item_tables import TripReader
from shunlu.matching.items import ENDS, Trip
from shunlu.matching.match_points import in_datum
from shunlu.matching.matcher import Found, Matcher, SearchRequest
from shunlu.matching.ranking.options import SearchOptions
from shunlu.matching.ranking.result import RULE_RANKED
from shunlu.models.explanations import as_text
from shunlu.stopwatch import Stopwatch
from shunlu.tables import write_table
from shunlu.threads import default_search_threads

_FIGURES = {"detour_s": 1, "detour_m": 1, "overlap": 4, "shared_fraction": 4, "approach_s": 1}
TIMES = ("departure_time", "pickup_time", "dropoff_time", "arrival_time")
# Eight digits of a degree are a millimetre, so a point that is sent back is the same stop.
STOP_DIGITS = {
    **{f"{end}_point_{axis}": 8 for end in ENDS for axis in ("lat", "lng")},
    **{f"{end}_walk_m": 1 for end in ENDS},
}


class Matched(NamedTuple):
    """Holds a trip's best orders. It omits a Ranking's features and candidates, to save memory."""

    trip: Trip
    order_ids: list[str]
    rows: NDArray[np.void]
    feasible_count: int
    rejected: dict[str, int]
    ranker: str
    fallbacks: list[tuple[str, str]]
    explanations: list[str] | None


def match_trips(
    matcher: Matcher,
    trips: TripReader,
    request_attributes: AttributesOfRow,
    limit: int,
    max_walk_m: int,
    advance: Callable[[], None],
    *,
    explain: bool,
) -> list[Matched]:
    """Matches each trip as of its earliest departure, less the time of the orders' longest walk,
    since a rider sets off no sooner than the search. An order may be listed for many trips.
    """
    rows, ids, walk_s = trips.rows, trips.ids, max_walk_m / matcher.settings.walk_speed_mps

    def request(row: int) -> SearchRequest:
        trip = trips.trip(row)
        options = SearchOptions(attributes=request_attributes(row))
        assert trip.window
        return SearchRequest(trip, limit, trip.window.earliest_s - walk_s, options, at="")

    def search(part: Sequence[int]) -> list[Matched | Failure]:
        requests = for_each(request, part)
        return for_each(
            partial(_matched, explain), with_inputs(requests, matcher.search(requests, Stopwatch()))
        )

    usable = [row for row in range(len(rows)) if row not in rows.table.problems]
    outcomes = chain.from_iterable(SearchPool(default_search_threads()).map(search, usable))

    def take(row: int) -> Matched:
        outcome = next(outcomes)
        ids.check_unused(row)
        matched = only([outcome])
        ids.take(matched.trip, row)
        return matched

    return list(rows.each(take, advance).values())


def _matched(explain: bool, searched: tuple[SearchRequest, Found]) -> Matched:
    request, (ranking, _) = searched
    assert isinstance(request.requester, Trip)
    return Matched(
        trip=request.requester,
        order_ids=ranking.ids,
        rows=ranking.rows,
        feasible_count=ranking.feasible_count,
        rejected=ranking.fallen,
        ranker=ranking.ranker,
        fallbacks=ranking.fallbacks,
        explanations=list(map(as_text, ranking.contributions())) if explain else None,
    )


def write_matches(path: Path, matched: list[Matched], datum: Datum) -> None:
    sizes = [len(each.order_ids) for each in matched]
    matches = in_datum(np.concatenate([each.rows for each in matched]), datum)
    explanations = [text for each in matched for text in each.explanations or ()]
    write_table(
        path,
        {
            "trip_id": [each.trip.id for each in matched for _ in each.order_ids],
            "order_id": [id for each in matched for id in each.order_ids],
            "rank": np.concatenate([np.arange(1, size + 1) for size in sizes]),
            "score": matches["score"],
            **{name: matches[name].round(digits) for name, digits in _FIGURES.items()},
            **{name: as_seconds(matches[f"{name}_s"]) for name in TIMES},
            "feasible_count": np.repeat([each.feasible_count for each in matched], sizes),
            **{name: matches[name].round(digits) for name, digits in STOP_DIGITS.items()},
            **({"contributions": explanations} if matched[0].explanations is not None else {}),
        },
    )


def as_seconds(times_s: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return times_s.round().astype("datetime64[s]")


def summary(matched: list[Matched], order_count: int) -> list[str]:
    served = sum(each.feasible_count > 0 for each in matched)
    lines = [
        f"{served:,} of {len(matched):,} trips have a match among {order_count:,} orders; "
        f"{sum(each.feasible_count for each in matched):,} pairs are feasible."
    ]
    if not served:
        counts = sum((Counter(each.rejected) for each in matched), Counter()).most_common()
        lines.append(f"Pairs were rejected for: {', '.join(f'{k} {n:,}' for k, n in counts)}.")
    explanations = [text for each in matched for text in each.explanations or ()]
    if explanations and not any(explanations):
        lines.append(f"The ranker, {matched[0].ranker}, gives no contributions to --explain.")
    fallbacks = Counter(fallback for each in matched for fallback in each.fallbacks)
    return lines + [
        f"The rule ranked in place of a model: {why}"
        if reason == RULE_RANKED
        else f"For {count:,} trips, {why}"
        for (reason, why), count in fallbacks.items()
    ]


def to_draw(matched: list[Matched], trip_id: str | None) -> Matched:
    if trip_id is None:
        return max(matched, key=lambda each: len(each.order_ids))
    for each in matched:
        if each.trip.id == trip_id:
            return each
    raise InvalidInput("NOT_FOUND", f"no usable trip has the id {trip_id!r}.", "--map-trip")
