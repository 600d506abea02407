"""A car whose fix is off the map stays where it was last known. That fallback shows here."""

from collections.abc import Iterable, Iterator

from shunlu.matching.obstacles import Obstacle, off_road
from shunlu.matching.view import View
from shunlu.rpc.runtime.dispatch import Call
from shunlu.rpc.services.matching.formatting import obstacles
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult


def plan_obstacles(found: list[Obstacle], call: Call) -> list[pb.Obstacle]:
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
