"""Reports the state of stored trips in replies: their plans, broken limits and off-road fixes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from shunlu import _native
from shunlu.errors import ShunluError
from shunlu.matching.obstacles import Obstacle, in_words, off_road
from shunlu.matching.view import View
from shunlu.rpc.runtime.dispatch import Call
from shunlu.rpc.services.batches import echoed_id
from shunlu.rpc.services.matching.formatting import obstacles
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult


def plan_obstacles(found: list[Obstacle], call: Call) -> list[pb.Obstacle]:
    """Formats obstacles, and counts an off-road fix as a fallback."""
    call.fallbacks += [each.reason for each in found if each.reason == "OFF_ROAD"]
    return obstacles(found)


def with_off_road(results: Iterable[WriteResult], view: View, call: Call) -> Iterator[WriteResult]:
    """Notes OFF_ROAD in the results of trips that have just been upserted."""
    for result in results:
        stored = view.trips.get(result.id)
        if result.outcome == WriteResult.OUTCOME_APPLIED and stored and stored.snapped:
            for obstacle in plan_obstacles(off_road(stored.snapped.off_road), call):
                result.reason, result.message = obstacle.reason, obstacle.message
        yield result


def progress_results(
    view: View,
    trip_ids: Sequence[str],
    errors: Sequence[ShunluError | None],
    watch_news: Mapping[int, pb.ProgressResult],
    now_s: float,
) -> bytes:
    """Encodes ReportProgress's reply. Each result has its trip's plan after the whole batch."""
    own = [_planned(view, id, now_s) for id in trip_ids]
    days = iter(view.cost_model.weighted([each for each in own if each], now_s))
    trips = [next(days).trip if each else None for each in own]
    ids, extras = list(trip_ids), [b""] * len(trips)
    for i, broken in enumerate(_native.broken_limits(trips, now_s)):
        if (error := errors[i]) or broken:
            extra = pb.ProgressResult(obstacles=obstacles(in_words(broken)))
            if error:
                ids[i], extra.reason, extra.message = echoed_id(ids[i]), error.reason, str(error)
            extras[i] = extra.SerializeToString()
    for i, news in watch_news.items():
        extras[i] += news.SerializeToString()
    return _native.encode_progress(ids, trips, extras, now_s)


def _planned(view: View, id: str, now_s: float) -> _native.Trip | None:
    stored = view.live_trip(id, now_s)
    if stored and stored.snapped and (stored.moving or not stored.snapped.is_regular):
        return stored.snapped.days[0]
    return None
