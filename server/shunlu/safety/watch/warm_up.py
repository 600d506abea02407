from shunlu.geo import Place
from shunlu.roads.network import Roads
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import feature_rows
from shunlu.safety.watch.plans import Stop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.records import State, Trace
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_points import DRIVER
from shunlu_kernels.trace_scores import score


def warm_up(detector: AlertDetector, roads: Roads | None, now_s: float) -> None:
    """Takes a made-up trip through every kernel, so that no call waits for the compiler."""
    start, end = roads.some_piece() if roads else (Place(1.0, 1.0), Place(1.0, 1.001))
    trip = WatchedTrip.starting("", now_s, [Stop(end)])
    trip.add_points(DRIVER, [Point(now_s + 15 * i, start.lat, start.lng) for i in range(2)])
    windows = detector.detect(trip, roads, None, may_wait=False).windows
    scores = score(windows, trip.measures)
    scores["start"] = 0
    feature_rows(trip, windows, scores, [1])
    Trace.of(trip, State.WATCHED, 1, None)
