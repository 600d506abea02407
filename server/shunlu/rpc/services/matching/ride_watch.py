"""Tells the safety watch of the stops and the GPS fixes of watched trips.

The write to the book has succeeded by then, so a failure here is a fallback, not an error. Each
report carries the trip's stops again, which makes up for an update that was missed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from shunlu.app import App
from shunlu.errors import InvalidInput, ShunluError
from shunlu.matching.booked_stops import stop_places
from shunlu.matching.progress import FixReport
from shunlu.rpc.runtime.dispatch import Call
from shunlu.rpc.services.safety.watch_messages import WatchMessages
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.watches import AlertChanges, TripUpdate
from shunlu.v1 import matching_pb2 as pb


class RideWatch:
    def __init__(self, app: App) -> None:
        self._book = app.book
        self._watches = app.watches
        self._messages = WatchMessages(app.settings.datum)

    def among(self, trip_ids: Iterable[str]) -> set[str]:
        """Returns the ids of the trips that are watched."""
        watched_ids = self._book.view.watched_ids
        return {id for id in trip_ids if id in watched_ids}

    def update_stops(self, trip_ids: Iterable[str], from_s: float, call: Call) -> None:
        """The watch of a trip that is no longer `watched` pauses."""
        if updates := [TripUpdate(id, self._stops(id, call.now_s), from_s) for id in trip_ids]:
            for outcome in self._watches.follow(updates, call.now_s):
                call.fallbacks += _fallbacks(outcome)

    def report(
        self, reports: Sequence[FixReport | InvalidInput], call: Call
    ) -> dict[int, pb.ProgressResult]:
        """Returns the news of each trip that has any, by the position of its last report.

        The watch also gets the fixes that matching did not take, such as late ones.
        """
        watched_ids = self._book.view.watched_ids
        points, positions = defaultdict[str, list[Point]](list), dict[str, int]()
        for i, report in enumerate(reports if watched_ids else ()):
            if isinstance(report, FixReport) and (id := report.trip_id) in watched_ids:
                points[id].append(Point(report.time_s, report.place.lat, report.place.lng))
                positions[id] = i
        if not points:
            return {}
        now_s, results = call.now_s, {}
        updates = [
            TripUpdate(id, self._stops(id, now_s), now_s, each, self._journey_s(id, now_s))
            for id, each in points.items()
        ]
        for id, outcome in zip(points, self._watches.follow(updates, now_s), strict=True):
            call.fallbacks += (fallbacks := _fallbacks(outcome))
            news = outcome if isinstance(outcome, AlertChanges) else AlertChanges([], [], ())
            if news.raised or news.withdrawn_ids or fallbacks:
                results[positions[id]] = pb.ProgressResult(
                    new_alerts=self._messages.alerts(news.raised),
                    withdrawn_alert_ids=news.withdrawn_ids,
                    watch_fallbacks=fallbacks,
                )
        return results

    def end(self, trip_ids: Sequence[str], call: Call) -> None:
        try:
            self._watches.end_all(trip_ids, call.now_s)
        except ShunluError as error:
            call.fallbacks.append(error.reason)

    def _journey_s(self, trip_id: str, now_s: float) -> float:
        stored = self._book.view.live_trip(trip_id, now_s)
        return stored.trip.journey / 1e6 if stored else 0

    def _stops(self, trip_id: str, now_s: float) -> list[PlannedStop]:
        stored = self._book.view.live_trip(trip_id, now_s)
        if not (stored and (trip := stored.trip).watched):
            return []
        day = stored.snapped.days[0] if stored.snapped and trip.stops else None
        rider_ids = {order.id: order.rider.id for order in trip.booked}
        stops = [
            PlannedStop(place, stop.is_pickup, rider_ids[stop.order_id])
            for stop, place in zip(trip.stops, stop_places(trip, day), strict=True)
        ]
        return [*stops, PlannedStop(trip.destination)] if trip.destination else stops


def _fallbacks(outcome: AlertChanges | ShunluError) -> list[str]:
    if isinstance(outcome, ShunluError):
        return [outcome.reason]
    return [*outcome.fallbacks, *dict.fromkeys(error.reason for error in outcome.rejected)]
