"""Serves MatchingService's checks, plans, upserts, removals and lookups.

searches.py and rides.py have the rest.
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, islice

from shunlu.app import App
from shunlu.errors import ShunluError
from shunlu.features.attributes import checked_attributes
from shunlu.limits import MAX_BATCH, check_at_most
from shunlu.matching import lookups
from shunlu.matching.book import Outcome
from shunlu.matching.items import Order, Trip
from shunlu.matching.matcher import FeasiblePair, Matcher
from shunlu.matching.ranking.features import REQUEST
from shunlu.matching.records import ORDERS
from shunlu.rpc.runtime.dispatch import BatchedMethod, Call, Method, Methods
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.services.batches import parse_batch, write_results
from shunlu.rpc.services.matching.formatting import Formatter, obstacles, versioned_result
from shunlu.rpc.services.matching.match_details import MAX_LIST_BYTES
from shunlu.rpc.services.matching.parsing import Parser
from shunlu.rpc.services.matching.ride_watch import RideWatch
from shunlu.rpc.services.matching.searches import Searches, checked_item, summary
from shunlu.rpc.services.matching.trip_status import plan_obstacles, with_off_road
from shunlu.rpc.services.matching.walk_fallback import walk_fallback, with_walk_fallback
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Receipt, Record, Removal
from shunlu.v1 import common_pb2
from shunlu.v1 import matching_pb2 as pb

MAX_PAGE = 1000
_DEFAULT_PAGE = 100


class MatchingService:
    def __init__(self, app: App) -> None:
        self._book = app.book
        self._watch = RideWatch(app)
        self._parse = Parser(app.settings.datum, app.settings.matching.route_tolerance_m)
        self._format = Formatter(app.settings.datum, estimated=app.settings.no_map)
        self._searches = Searches(app, self._parse, self._format)

    def methods(self, executors: Executors) -> Methods:
        return {
            **self._searches.methods(executors),
            "CheckPair": Method(self.check_pair, executors.searches),
            "PlanTrip": Method(self.plan_trip, executors.searches),
            "UpsertOrders": BatchedMethod(self.upsert_orders, executors.small_writes),
            "UpsertTrips": Method(self.upsert_trips, executors.writes),
            "RemoveOrders": Method(self.remove_orders, executors.writes),
            "RemoveTrips": Method(self.remove_trips, executors.writes),
            "GetOrders": Method(self.get_orders, executors.lookups),
            "GetTrips": Method(self.get_trips, executors.lookups),
            "ListOrders": Method(self.list_orders, executors.lookups),
            "ListTrips": Method(self.list_trips, executors.lookups),
        }

    def check_pair(self, request: pb.CheckPairRequest, call: Call) -> pb.CheckPairResponse:
        rankers = self._book.rankers
        trip = checked_item(rankers, self._parse.trip(request.trip, "trip."), "trip.")
        order = checked_item(rankers, self._parse.order(request.order, "order."), "order.")
        attributes = checked_attributes(request.attributes, "attributes")
        rankers.check_attributes(REQUEST, attributes, "attributes")
        matcher = self._matcher(call)
        pair = matcher.check_pair(trip, order, call.now_s, attributes=attributes)
        no_walking = walk_fallback(matcher.cost_model, call) if order.max_walk_m else ""
        if not isinstance(pair, FeasiblePair):
            return pb.CheckPairResponse(obstacles=obstacles(pair), walk_fallback=no_walking)
        listed = summary(pb.MatchOrdersResponse(), pair.ranking, False, call)
        listed.MergeFromString(self._format.matches(pair.ranking))
        listed.matches[0].order_id = order.id
        return pb.CheckPairResponse(
            feasible=True,
            match=listed.matches[0],
            plan=self._format.plan(pair.plan),
            ranker_fallback=listed.ranker_fallback,
            walk_fallback=no_walking,
            missing_features=listed.missing_features,
            out_of_range_features=listed.out_of_range_features,
        )

    def plan_trip(self, request: pb.PlanTripRequest, call: Call) -> pb.PlanTripResponse:
        trip = self._parse.trip(request.trip, "trip.")
        plan = self._matcher(call).plan_trip(trip, call.now_s)
        return pb.PlanTripResponse(
            plan=self._format.plan(plan), obstacles=plan_obstacles(plan.obstacles, call)
        )

    def upsert_orders(
        self, calls: Sequence[tuple[pb.UpsertOrdersRequest, Call]], stopwatch: Stopwatch
    ) -> Sequence[bytes | ShunluError]:
        rankers = self._book.rankers

        def parse(order: pb.Order) -> Order:
            return checked_item(rankers, self._parse.order(order))

        parsed = (parse_batch(request.orders, "orders", parse) for request, _ in calls)
        orders = list(chain.from_iterable(parsed))
        try:
            outcomes = iter(self._book.upsert(Order.KIND, orders, calls[0][1].now_s))
        except ShunluError as error:
            return [error] * len(calls)
        return [self._upserted(request.orders, outcomes, call) for request, call in calls]

    def upsert_trips(self, request: pb.UpsertTripsRequest, call: Call) -> pb.UpsertTripsResponse:
        rankers = self._book.rankers
        trips = parse_batch(
            request.trips, "trips", lambda trip: checked_item(rankers, self._parse.trip(trip))
        )
        ids = [trip.trip_id for trip in request.trips]
        were_watched = self._watch.among(ids)
        outcomes = self._book.upsert(Trip.KIND, trips, call.now_s)
        self._watch.update_stops(were_watched, call.now_s, call)
        results = with_off_road(
            write_results(call, ids, outcomes, versioned_result), self._book.view, call
        )
        return pb.UpsertTripsResponse(results=results)

    def remove_orders(self, request: pb.RemoveOrdersRequest, call: Call) -> pb.RemoveOrdersResponse:
        ids, outcomes = self._remove(Order.KIND, request.removals, call)
        return pb.RemoveOrdersResponse(results=write_results(call, ids, outcomes, versioned_result))

    def remove_trips(self, request: pb.RemoveTripsRequest, call: Call) -> pb.RemoveTripsResponse:
        ids, outcomes = self._remove(Trip.KIND, request.removals, call)
        versions = {
            id: outcome.stored_version
            for id, outcome in zip(ids, outcomes, strict=True)
            if isinstance(outcome, Receipt) and outcome.applied
        }
        self._watch.end(lookups.watched_when_removed(self._book, versions, call.now_s), call)
        return pb.RemoveTripsResponse(results=write_results(call, ids, outcomes, versioned_result))

    def get_orders(self, request: pb.GetOrdersRequest, call: Call) -> pb.GetOrdersResponse:
        check_at_most(len(ids := request.order_ids), MAX_PAGE, "ids", "order_ids")
        live, holders = lookups.orders_and_holders(self._book, ids, call.now_s)
        return pb.GetOrdersResponse(
            orders=map(self._order, live.values()),
            missing_ids=[id for id in ids if id not in live],
            booked_trip_ids=holders,
        )

    def get_trips(self, request: pb.GetTripsRequest, call: Call) -> pb.GetTripsResponse:
        check_at_most(len(ids := request.trip_ids), MAX_PAGE, "ids", "trip_ids")
        live = lookups.live(self._book.store.read(Trip.KIND, ids, call.now_s), ids, call.now_s)
        return pb.GetTripsResponse(
            trips=self._trips(list(live.values()), call),
            missing_ids=[id for id in ids if id not in live],
        )

    def list_orders(self, request: pb.ListOrdersRequest, call: Call) -> pb.ListOrdersResponse:
        records, token = self._page(Order.KIND, request, call)
        return pb.ListOrdersResponse(orders=map(self._order, records), next_page_token=token)

    def list_trips(self, request: pb.ListTripsRequest, call: Call) -> pb.ListTripsResponse:
        records, token = self._page(Trip.KIND, request, call)
        return pb.ListTripsResponse(trips=self._trips(records, call), next_page_token=token)

    def _matcher(self, call: Call) -> Matcher:
        call.stopwatch.lap("parse")
        call.estimated = self._format.estimated
        return self._book.matcher

    def _upserted(
        self, orders: Sequence[pb.Order], outcomes: Iterable[Outcome], call: Call
    ) -> bytes:
        ids = [order.order_id for order in orders]
        results = write_results(call, ids, islice(outcomes, len(ids)), versioned_result)
        noted = with_walk_fallback(results, orders, self._book.view.cost_model, call)
        return pb.UpsertOrdersResponse(results=noted).SerializeToString()

    def _remove(
        self, kind: str, removals: Sequence[common_pb2.Removal], call: Call
    ) -> tuple[list[str], list[Outcome]]:
        check_at_most(len(removals), MAX_BATCH, "items", "removals")
        parsed = [
            Removal(kind, r.id, r.version if r.HasField("version") else None) for r in removals
        ]
        return [removal.id for removal in parsed], self._book.remove(parsed, call.now_s)

    def _page(
        self, kind: str, request: pb.ListOrdersRequest | pb.ListTripsRequest, call: Call
    ) -> tuple[list[Record], str]:
        size = request.page_size or _DEFAULT_PAGE
        check_at_most(size, MAX_PAGE, "items", "page_size")
        records = self._book.store.page(kind, request.page_token, size + 1, call.now_s)
        sizes = list(accumulate(len(record.payload or b"") for record in records[:size]))
        page = records[: max(bisect(sizes, MAX_LIST_BYTES), 1)]
        return page, page[-1].id if len(page) < len(records) else ""

    def _order(self, record: Record) -> pb.Order:
        return self._format.order(ORDERS.decode(record))

    def _trips(self, records: list[Record], call: Call) -> Iterable[pb.Trip]:
        return map(self._format.trip, lookups.trips_with_fixes(self._book, records, call.now_s))
