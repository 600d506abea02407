"""Converts the messages of safety_watch.proto, and the datum of their coordinates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Datum, checked_place
from shunlu.limits import MAX_BATCH, MAX_ID_BYTES, check_at_most
from shunlu.rpc.services.converters import seconds, stamp
from shunlu.rpc.services.safety.risk_messages import reason_messages
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.plans import MAX_STOPS, PlannedStop
from shunlu.safety.watch.points import Points, ReportedPoint, reported_point
from shunlu.safety.watch.records import Trace, WatchState
from shunlu.v1 import common_pb2
from shunlu.v1 import safety_watch_pb2 as pb

_KINDS = {kind: pb.Alert.Kind.Value(f"KIND_{kind.name}") for kind in AlertKind}
_STATES = {state: pb.GetTraceResponse.State.Value(f"STATE_{state.name}") for state in WatchState}


def checked_rider_id(rider_id: str, field: str) -> str:
    check_at_most(len(rider_id.encode()), MAX_ID_BYTES, "bytes", field)
    return rider_id


@dataclass(frozen=True)
class WatchMessages:
    datum: Datum

    def stops(self, sent: Sequence[pb.PlannedStop]) -> list[PlannedStop]:
        check_at_most(len(sent), MAX_STOPS, "stops", "stops")
        return [self._stop(stop, f"stops[{i}].") for i, stop in enumerate(sent)]

    def points(self, sent: Sequence[pb.GpsPoint], field: str) -> list[ReportedPoint | InvalidInput]:
        check_at_most(len(sent), MAX_BATCH, "points", field)
        try:
            return [self._point(point, "") for point in sent]
        except InvalidInput:
            # Naming each point takes a tenth of a report, so only a batch with an error does.
            return [attempt(self._point, point, f"{field}[{i}]") for i, point in enumerate(sent)]

    def alerts(self, alerts: Iterable[Alert]) -> list[pb.Alert]:
        return [self.alert(alert) for alert in alerts]

    def alert(self, alert: Alert) -> pb.Alert:
        message = pb.Alert(
            alert_id=alert.id,
            trip_id=alert.trip_id,
            kind=_KINDS[alert.kind],
            time=stamp(alert.time_s),
            start_time=stamp(alert.start_s),
            end_time=stamp(alert.end_s),
            reasons=reason_messages(alert.reasons),
            source=alert.source,
            chance=alert.chance,
            rider_id=alert.rider_id,
        )
        if alert.place:
            lat, lng = self.datum.from_wgs84(alert.place.lat, alert.place.lng)
            message.place.CopyFrom(common_pb2.Place(lat=lat, lng=lng))
        return message

    def trace(self, trace: Trace) -> pb.GetTraceResponse:
        return pb.GetTraceResponse(
            state=_STATES[trace.state],
            driver_points=self._track(trace.driver_points()),
            riders=[
                pb.GetTraceResponse.Rider(rider_id=id, points=self._track(points))
                for id, points in trace.rider_points().items()
            ],
            alerts=self.alerts(trace.alerts),
            expire_time=stamp(trace.expires_s),
        )

    def _stop(self, stop: pb.PlannedStop, at: str) -> PlannedStop:
        if stop.kind not in pb.PlannedStop.Kind.values():
            raise InvalidInput("BAD_STOPS", f"{stop.kind} is no kind of stop.", f"{at}kind")
        return PlannedStop(
            checked_place(stop.place.lat, stop.place.lng, None, self.datum, f"{at}place"),
            stop.kind == pb.PlannedStop.KIND_PICKUP,
            checked_rider_id(stop.rider_id, f"{at}rider_id"),
        )

    def _point(self, point: pb.GpsPoint, field: str) -> ReportedPoint:
        if not point.HasField("time"):
            raise InvalidInput("BAD_TIME", "is unset.", f"{field}.time")
        place = checked_place(point.lat, point.lng, None, self.datum, field)
        time_s = seconds(point.time, f"{field}.time")
        return reported_point(time_s, place.lat, place.lng, point.accuracy_m, f"{field}.")

    def _track(self, points: Points) -> list[pb.GpsPoint]:
        shifted = ((time_s, *self.datum.from_wgs84(lat, lng)) for time_s, lat, lng in points)
        return [pb.GpsPoint(time=stamp(time_s), lat=lat, lng=lng) for time_s, lat, lng in shifted]
