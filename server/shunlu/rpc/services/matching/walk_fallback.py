"""Tells callers, and the metrics, when riders who would walk are matched at the door."""

from collections.abc import Iterable, Iterator

from shunlu.matching.cost_model import CostModel
from shunlu.rpc.runtime.dispatch import Call
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_WHY = {
    "NO_MAP": "the server has no map, so riders are matched at the door.",
    "NO_WALKING_NETWORK": "the roads folder has no walking network, so riders are matched at the "
    "door. `shunlu roads build` adds one.",
}


def walk_fallback(cost_model: CostModel, call: Call) -> str:
    """Returns why a rider cannot walk, and counts that. It is empty where walking works."""
    if not (reason := cost_model.no_walking):
        return ""
    call.fallbacks.append(reason)
    return _WHY[reason]


def with_walk_fallback(
    results: Iterable[WriteResult], orders: Iterable[pb.Order], cost_model: CostModel, call: Call
) -> Iterator[WriteResult]:
    """Notes the fallback in the results of orders that have just been upserted."""
    for result, order in zip(results, orders, strict=True):
        is_applied = result.outcome == WriteResult.OUTCOME_APPLIED
        if order.max_walk_m and is_applied and (why := walk_fallback(cost_model, call)):
            result.reason, result.message = cost_model.no_walking, f"max_walk_m: {why}"
        yield result
