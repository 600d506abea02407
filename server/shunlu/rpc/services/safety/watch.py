from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from shunlu.app import App
from shunlu.rpc.runtime.dispatch import Call, Method, Stream
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.safety.chat import ChatReading
from shunlu.rpc.services.safety.risk_messages import optional_time
from shunlu.rpc.services.safety.subscription import Subscriptions
from shunlu.rpc.services.safety.watch_messages import WatchMessages, checked_rider_id
from shunlu.safety.watch.alerts import AlertKind
from shunlu.safety.watch.feed import AlertEvent
from shunlu.safety.watch.watches import PointReport
from shunlu.v1 import safety_watch_pb2 as pb

_NAMED_REJECTIONS = 10


class WatchCalls:
    def __init__(self, app: App, metrics: Metrics, chat: ChatReading) -> None:
        self._chat = chat
        self._app = app
        self._watches = app.watches
        self._messages = WatchMessages(app.settings.datum)
        self._registry = metrics.registry

    def methods(self, executors: Executors) -> dict[str, Method | Stream]:
        trip_store, registry = self._watches.trip_store, self._registry
        for name, meaning, count in (
            ("watched_trips", "Trips under watch.", trip_store.deadlines.__len__),
            (
                "unsaved_trips",
                "Watched trips with points not yet on disk.",
                trip_store.unsaved_count,
            ),
        ):
            Gauge(f"shunlu_{name}", meaning, registry=registry).set_function(count)
        self._watches.feed.count = _alert_counter(registry)
        subscriptions = Subscriptions(self._watches, executors.streams, self._messages, registry)
        reports = executors.writes if self._watches.is_shared else executors.answers
        return {
            "StartWatch": Method(self.start, executors.writes),
            "ReportPoints": Method(self.report, reports),
            "UpdateStops": Method(self.update_stops, executors.writes),
            "EndWatch": Method(self.end, executors.writes),
            "GetTrace": Method(self.trace, executors.lookups),
            "SubscribeAlerts": Stream(subscriptions.open),
        }

    def start(self, request: pb.StartWatchRequest, call: Call) -> pb.StartWatchResponse:
        stops = self._messages.stops(request.stops)
        start_s = optional_time(request, "start_time") or call.now_s
        is_new = self._watches.start(request.trip_id, stops, start_s, call.now_s)
        call.estimated = self._app.settings.no_map
        return pb.StartWatchResponse(already_watched=not is_new, estimated=call.estimated)

    def report(self, request: pb.ReportPointsRequest, call: Call) -> pb.ReportPointsResponse:
        has_chat = request.HasField("conversation")
        said = self._chat.read_valid(request.conversation, call) if has_chat else None
        report = PointReport(
            self._messages.points(request.driver_points, "driver_points"),
            self._messages.points(request.rider_points, "rider_points"),
            checked_rider_id(request.rider_id, "rider_id"),
            said.conversation if said else None,
        )
        news = self._watches.report(request.trip_id, report, call.now_s)
        if said:
            news = news._replace(
                fallbacks=[*news.fallbacks, *said.fallbacks],
                rejected=[*said.rejected, *news.rejected],
            )
        call.estimated = self._app.settings.no_map
        call.fallbacks += news.fallbacks
        reply = pb.ReportPointsResponse(source=news.source, estimated=call.estimated)
        # Most reports have none of these, and each field that is set costs time.
        if news.alerts or news.withdrawn_ids or news.fallbacks:
            reply.new_alerts.extend(self._messages.alerts(news.raised))
            reply.withdrawn_alert_ids.extend(news.withdrawn_ids)
            reply.alert_count = len(news.alerts)
            reply.fallbacks.extend(news.fallbacks)
        if news.rejected:
            call.rejections += [error.reason for error in news.rejected]
            reply.rejected_count = len(news.rejected)
            for error in news.rejected[:_NAMED_REJECTIONS]:
                reply.rejected.add(field=error.field, reason=error.reason, message=str(error))
        return reply

    def update_stops(self, request: pb.UpdateStopsRequest, call: Call) -> pb.UpdateStopsResponse:
        stops = self._messages.stops(request.stops)
        from_s = optional_time(request, "time") or call.now_s
        news = self._watches.update_stops(request.trip_id, stops, from_s, call.now_s)
        call.fallbacks += news.fallbacks
        return pb.UpdateStopsResponse(
            new_alerts=self._messages.alerts(news.raised),
            withdrawn_alert_ids=news.withdrawn_ids,
            alert_count=len(news.alerts),
        )

    def end(self, request: pb.EndWatchRequest, call: Call) -> pb.EndWatchResponse:
        news = self._watches.end(request.trip_id, call.now_s)
        kinds = [alert.kind.value for alert in news.alerts]
        return pb.EndWatchResponse(
            new_alerts=self._messages.alerts(news.raised),
            withdrawn_alert_ids=news.withdrawn_ids,
            alerts=self._messages.alerts(news.alerts),
            ask_rider=self._app.assessor.labels.consider_survey(request.trip_id, kinds, call.now_s),
        )

    def trace(self, request: pb.GetTraceRequest, call: Call) -> pb.GetTraceResponse:
        return self._messages.trace(self._watches.trace(request.trip_id, call.now_s))


def _alert_counter(registry: CollectorRegistry) -> Callable[[Sequence[AlertEvent]], None]:
    """Counts the feed's alerts, since background tasks raise alerts too."""
    alerts = Counter("shunlu_alerts", "Since the start.", ["kind", "change"], registry=registry)
    series = {
        (kind, is_withdrawn): alerts.labels(kind.value, "withdrawn" if is_withdrawn else "raised")
        for kind in AlertKind
        for is_withdrawn in (False, True)
    }

    def count(events: Sequence[AlertEvent]) -> None:
        for alert, is_withdrawn in events:
            series[alert.kind, is_withdrawn].inc()

    return count
