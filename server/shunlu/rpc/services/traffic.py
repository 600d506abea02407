"""UpdateTraffic, and the metrics of live speeds."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.live_traffic.checks import UNKNOWN_ROADS, WHY_SKIPPED, GivenWaySpeeds
from shunlu.live_traffic.speeds import SpeedRows
from shunlu.live_traffic.updater import TrafficUpdate
from shunlu.rpc.runtime.auth import Role
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.converters import seconds, stamp
from shunlu.v1 import roads_pb2 as pb

_FORWARD = pb.DIRECTION_UNSPECIFIED, pb.DIRECTION_BOTH, pb.DIRECTION_FORWARD
_BACKWARD = pb.DIRECTION_UNSPECIFIED, pb.DIRECTION_BOTH, pb.DIRECTION_BACKWARD

log = logging.getLogger(__name__)


class TrafficCalls:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._app = app
        self._rejections = partial(metrics.rejections, "UpdateTraffic")
        counter = partial(Counter, namespace="shunlu", registry=metrics.registry)
        self._applied = counter("applied_speeds", "Live speeds that were taken.")
        self._unconfirmed = counter(
            "unconfirmed_updates", "Updates that a process did not confirm."
        )
        gauge = partial(Gauge, namespace="shunlu", registry=metrics.registry)
        live = gauge("live_segments", "Segments with a live speed or a closure.")
        live.set_function(lambda: app.traffic_counts().live_segments)
        closed = gauge("closed_segments", "Segments that an update has closed.")
        closed.set_function(lambda: app.traffic_counts().closed_segments)
        stored = gauge("stored_speeds", "Live speeds in the store.")
        stored.set_function(lambda: app.traffic_counts().stored_speeds)

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {"UpdateTraffic": Method(self.update_traffic, executors.traffic, Role.ADMIN)}

    def update_traffic(
        self, request: pb.UpdateTrafficRequest, call: Call
    ) -> pb.UpdateTrafficResponse:
        roads = self._app.roads
        outcome = self._app.traffic.update(_parse(request), roads, call.now_s)
        reply = pb.UpdateTrafficResponse(
            applied_count=outcome.applied_count,
            expire_time=stamp(outcome.expires_s),
            unconfirmed_count=outcome.unconfirmed_count,
        )
        for form, reason, rows in outcome.skipped:
            reply.skipped.add(
                list=form, reason=reason, message=WHY_SKIPPED[reason], indexes=rows.tolist()
            )
            if reason in UNKNOWN_ROADS:
                reply.unknown_count += len(rows)
            else:
                reply.invalid_count += len(rows)
            # `call.rejections` would count them one by one, on the event loop.
            self._rejections(reason).inc(len(rows))
        self._applied.inc(outcome.applied_count)
        if outcome.unconfirmed_count:
            self._unconfirmed.inc()
            log.warning("traffic not confirmed", extra={"processes": outcome.unconfirmed_count})
        return reply


def _parse(request: pb.UpdateTrafficRequest) -> TrafficUpdate:
    ways, pairs = request.ways, request.node_pairs
    directions = np.array([way.direction for way in ways], np.int64)
    node_ids = np.array([(pair.from_node_id, pair.to_node_id) for pair in pairs], np.int64)
    has_expiry = request.HasField("expire_time")
    return TrafficUpdate(
        ways=GivenWaySpeeds(
            np.array([way.way_id for way in ways], np.int64),
            np.column_stack([np.isin(directions, _FORWARD), np.isin(directions, _BACKWARD)]),
            _speeds_kmh(ways),
        ),
        node_pairs=SpeedRows("node_pairs", node_ids.reshape(-1, 2), _speeds_kmh(pairs)),
        expires_s=seconds(request.expire_time, "expire_time") if has_expiry else None,
        more_follows=request.more_follows,
        clear=request.clear,
    )


def _speeds_kmh(items: Sequence[pb.WaySpeed | pb.NodePairSpeed]) -> NDArray[np.float32]:
    speeds_kmh = [item.speed_kmh if item.HasField("speed_kmh") else math.nan for item in items]
    return np.array(speeds_kmh, np.float32)
