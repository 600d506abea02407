"""The model's calls, made to a real server. The limits are so wide that every pair fits."""

import grpc

from shunlu.v1 import matching_pb2 as pb
from tests.fuzz.book_model import Contents, Rider
from tests.rpc.backend import at, fix, offset_s, order, trip

DAY_S = 86_400
WIDE_SETTINGS = {"SHUNLU_MATCHING__MAX_PICKUP_SHIFT_S": str(DAY_S)}
_WINDOW = {"earliest": at(0), "latest": at(DAY_S)}
_PICKUP, _DROPOFF = pb.Stop.KIND_PICKUP, pb.Stop.KIND_DROPOFF


def _order(id, version=0, content=1):
    limits = {"pickup_window": _WINDOW, "max_extra_ride_s": DAY_S}
    return order(order_id=id, version=version, price_minor=content, **limits)


def _trip(id, version=0, content=1, riders=()):
    return trip(
        trip_id=id,
        version=version,
        departure_window=_WINDOW,
        max_detour_s=DAY_S + content,
        booked=[_order(order_id, *rider[:2]) for order_id, rider in riders],
        stops=[{"order_id": id, "kind": kind} for id, _ in riders for kind in (_PICKUP, _DROPOFF)],
    )


def _written(results):
    return results[0].reason or "OK"


def _answer(is_done, reply):
    return "OK" if is_done else reply.obstacles[0].reason


class Client:
    def __init__(self, backend):
        self._backend = backend

    def make(self, call):
        """Returns the answer, or None if there was none."""
        try:
            return getattr(self, call.name)(*call.arguments)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:
                return "NOT_FOUND"
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                return None
            raise

    def upsert_order(self, *fields):
        return _written(self._backend.put(_order(*fields)))

    def upsert_trip(self, *fields):
        return _written(self._backend.put(_trip(*fields)))

    def remove_order(self, id, version):
        return _written(self._backend.remove(_order(id), version=version))

    def remove_trip(self, id, version):
        return _written(self._backend.remove(_trip(id), version=version))

    def book(self, trip_id, order_id, trip_version, order_version):
        versions = {"trip_version": trip_version, "order_version": order_version}
        reply = self._backend.book(_trip(trip_id), _order(order_id), **versions)
        return _answer(reply.booked, reply)

    def cancel_booking(self, trip_id, order_id, trip_version, reopen):
        fields = {"trip_version": trip_version, "reopen": reopen}
        reply = self._backend.cancel(_trip(trip_id), _order(order_id), **fields)
        return _answer(reply.cancelled, reply)

    def cancel_trip(self, id, trip_version):
        reply = self._backend.cancel(_trip(id), trip_version=trip_version)
        return _answer(reply.cancelled, reply)

    def complete_stop(self, trip_id, order_id, trip_version, is_pickup, time_s):
        kind = _PICKUP if is_pickup else _DROPOFF
        fields = {"trip_version": trip_version, "time": at(time_s)}
        reply = self._backend.complete(_trip(trip_id), _order(order_id), kind, **fields)
        return _answer(reply.completed, reply)

    def report_progress(self, id, time_s):
        return _written(self._backend.report(fix(_trip(id), "abcd"[time_s % 4], time_s)))

    def contents(self):
        (orders,), (trips,) = (self._backend.pages(kind) for kind in ("orders", "trips"))
        return Contents(
            {each.order_id: (each.version, each.price_minor) for each in orders},
            {each.trip_id: _as_in_the_model(each) for each in trips},
        )

    def matches(self):
        """Returns the matching orders and trips: each one's pickup time and detour, by id."""
        orders, trips = (self._backend.match(query, limit=100) for query in (_trip(""), _order("")))
        return (
            {x.order_id: (offset_s(x.pickup_time), x.detour_s) for x in orders.matches},
            {x.trip_id: (offset_s(x.pickup_time), x.detour_s) for x in trips.matches},
        )


def _as_in_the_model(trip):
    riders = {
        each.order_id: Rider(each.version, each.price_minor, each.HasField("picked_up_time"))
        for each in trip.booked
    }
    fix_s = round(offset_s(trip.progress.time)) if trip.HasField("progress") else None
    return trip.version, trip.max_detour_s - DAY_S, riders, fix_s
