"""A backend's view of a real server: messages in a small town, and a client."""

import asyncio
import time
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_status import rpc_status
from prometheus_client.parser import text_string_to_metric_families

from shunlu.rpc.clients.launch import running_server
from shunlu.v1 import admin_pb2, common_pb2, events_pb2, roads_pb2
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.admin_pb2_grpc import AdminServiceStub
from shunlu.v1.events_pb2_grpc import EventServiceStub
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub
from shunlu.v1.roads_pb2_grpc import RoadsServiceStub
from tests.high_street import TOWN

START_S = round(time.time()) + 3 * 3600
APPLIED, STALE, REJECTED = 1, 2, 3
# Removals are remembered, so tests that share a server never use an id twice.
_SERIAL = count(10**6)


def place(where):
    """Takes a letter of the town, or (lat, lng)."""
    if isinstance(where, str):
        where = TOWN.at(where).lat, TOWN.at(where).lng
    return where and common_pb2.Place(lat=where[0], lng=where[1])


def at(offset_s):
    return {"seconds": START_S + offset_s}


def offset_s(stamp):
    return stamp.seconds + stamp.nanos / 1e9 - START_S


def order(start="b", end="d", **fields):
    usual = {
        "order_id": f"order-{next(_SERIAL)}",
        "pickup": place(start),
        "dropoff": place(end),
        "pickup_window": {"earliest": at(0)},
    }
    return pb.Order(**usual | fields)


def trip(start="a", end="e", **fields):
    usual = {
        "trip_id": f"trip-{next(_SERIAL)}",
        "scene": pb.SCENE_REGULAR if "recurrence" in fields else pb.SCENE_ONE_OFF,
        "origin": place(start),
        "destination": place(end),
        "departure_window": {"earliest": at(0)},
    }
    return pb.Trip(**usual | fields)


def fix(trip, where, offset_s):
    return pb.ProgressReport(trip_id=trip.trip_id, place=place(where), time=at(offset_s))


def reasons(reply):
    return [obstacle.reason for obstacle in reply.obstacles]


def shown(request, item, **fields):
    usual = {
        "kind": events_pb2.Event.KIND_SHOWN,
        "request_id": request,
        "item_id": item,
        "time": {"seconds": int(time.time())},
    }
    return events_pb2.Event(**usual | fields)


def polyline(points, precision):
    """Encodes a polyline from the format's description, independently of the server's encoder."""
    text, before = [], (0, 0)
    for point in points:
        units = [round(degrees * 10**precision) for degrees in point]
        for step in (units[0] - before[0], units[1] - before[1]):
            number = -2 * step - 1 if step < 0 else 2 * step
            while number >= 32:
                number, low = divmod(number, 32)
                text.append(chr(63 + 32 + low))
            text.append(chr(63 + number))
        before = units
    return "".join(text)


def route(names="ace", precision=5, **fields):
    points = [(place(name).lat, place(name).lng) for name in names]
    return pb.SoloRoute(polyline=polyline(points, precision), **fields)


class Refusal(NamedTuple):
    code: str
    reason: str
    field: str
    message: str


def refusal(call, *args, **kwargs):
    with pytest.raises(grpc.RpcError) as raised:
        call(*args, **kwargs)
    error, info = raised.value, ErrorInfo()
    if status := rpc_status.from_call(error):
        status.details[0].Unpack(info)
        assert info.domain == "shunlu"
    return Refusal(error.code().name, info.reason, info.metadata["field"], error.details())


class Backend:
    def __init__(self, server, channel):
        self.server = server
        self.channel = channel
        self.matching = MatchingServiceStub(channel)
        self.roads = RoadsServiceStub(channel)
        self.admin = AdminServiceStub(channel)
        self.events = EventServiceStub(channel)
        self.health = HealthStub(channel)

    def put(self, *items):
        if isinstance(items[0], pb.Order):
            return self.matching.UpsertOrders(pb.UpsertOrdersRequest(orders=items)).results
        return self.matching.UpsertTrips(pb.UpsertTripsRequest(trips=items)).results

    def stored(self, item):
        (result,) = self.put(item)
        assert result.outcome == APPLIED, result
        return item

    def remove(self, *items, version=None):
        removals = [{"id": _id(item), "version": version} for item in items]
        if isinstance(items[0], pb.Order):
            return self.matching.RemoveOrders(pb.RemoveOrdersRequest(removals=removals)).results
        return self.matching.RemoveTrips(pb.RemoveTripsRequest(removals=removals)).results

    def get(self, item):
        """Returns what is stored under the item's id, or None."""
        if isinstance(item, pb.Order):
            found = self.matching.GetOrders(pb.GetOrdersRequest(order_ids=[item.order_id])).orders
        else:
            found = self.matching.GetTrips(pb.GetTripsRequest(trip_ids=[item.trip_id])).trips
        return found[0] if found else None

    def pages(self, kind, page_size=1000):
        name, token = f"List{kind.title()}", ""
        while True:
            request = getattr(pb, f"{name}Request")(page_size=page_size, page_token=token)
            page = getattr(self.matching, name)(request)
            yield list(getattr(page, kind))
            if not (token := page.next_page_token):
                return

    def clear(self):
        for kind in ("orders", "trips"):
            for page in filter(None, self.pages(kind)):
                self.remove(*page)

    def match(self, item, **fields):
        if isinstance(item, pb.Order):
            return self.matching.MatchTrips(pb.MatchTripsRequest(order=item, **fields))
        return self.matching.MatchOrders(pb.MatchOrdersRequest(trip=item, **fields))

    def record(self, *events):
        return self.events.RecordEvents(events_pb2.RecordEventsRequest(events=events)).results

    def check(self, trip, order):
        return self.matching.CheckPair(pb.CheckPairRequest(trip=trip, order=order))

    def plan(self, trip):
        return self.matching.PlanTrip(pb.PlanTripRequest(trip=trip))

    def book(self, trip, order, **fields):
        request = pb.BookRequest(trip_id=trip.trip_id, order_id=order.order_id, **fields)
        return self.matching.Book(request)

    def cancel(self, trip, order=None, **fields):
        """Cancels the order's booking, or with no order the whole trip."""
        if order is None:
            return self.matching.CancelTrip(pb.CancelTripRequest(trip_id=trip.trip_id, **fields))
        request = pb.CancelBookingRequest(trip_id=trip.trip_id, order_id=order.order_id, **fields)
        return self.matching.CancelBooking(request)

    def complete(self, trip, order, kind, **fields):
        ids = {"trip_id": trip.trip_id, "order_id": order.order_id}
        return self.matching.CompleteStop(pb.CompleteStopRequest(kind=kind, **ids, **fields))

    def report(self, *reports):
        return self.matching.ReportProgress(pb.ReportProgressRequest(reports=reports)).results

    def route(self, *places, **fields):
        return self.roads.Route(roads_pb2.RouteRequest(places=map(place, places), **fields))

    def table(self, origins, destinations, **fields):
        sides = {"origins": map(place, origins), "destinations": map(place, destinations)}
        return self.roads.Table(roads_pb2.TableRequest(**sides, **fields))

    def update_traffic(self, **fields):
        return self.roads.UpdateTraffic(roads_pb2.UpdateTrafficRequest(**fields))

    def status(self):
        return self.admin.GetStatus(admin_pb2.GetStatusRequest())

    def is_serving(self, service=""):
        reply = self.health.Check(HealthCheckRequest(service=service))
        return reply.status == reply.SERVING

    def reload(self):
        return self.admin.ReloadRoads(admin_pb2.ReloadRoadsRequest()).book

    def metrics_page(self):
        url = f"http://{self.server.metrics_address}/metrics"
        with build_opener(ProxyHandler({})).open(url) as page:
            return page.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.metrics_page())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and s.labels == labels)


@contextmanager
def serving(*flags, **popen):
    with running_server(flags, **popen) as server, grpc.insecure_channel(server.address) as channel:
        yield Backend(server, channel)


def wait_until(condition):
    give_up_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_s, "it never came true"
        time.sleep(0.02)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def _id(item):
    return item.order_id if isinstance(item, pb.Order) else item.trip_id
