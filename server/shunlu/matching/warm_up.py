"""Runs every path once, so that the first caller finds kernels compiled and memory touched."""

from contextlib import suppress

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, compress_line, decode_line, encode_line
from shunlu.matching.items import Order, Route, Scene, Trip, Window
from shunlu.matching.match_routes import route_of
from shunlu.matching.matcher import DEFAULT_LIMIT, FeasiblePair, Matcher
from shunlu.stopwatch import Stopwatch


def warm_up(matcher: Matcher, now_s: float) -> None:
    a, b = matcher.cost_model.sample_ride()
    encoded = encode_line([(a.lat, a.lng), (b.lat, b.lng)], Datum.WGS84)
    route = Route(compress_line(decode_line(encoded, 6, ""), 1))
    order = Order("warm", a, b, Window(now_s))
    trip = Trip("warm", a, b, Window(now_s), route=route)

    # The road may be closed, or no place to stop. The first caller then only waits longer.
    with suppress(InvalidInput):
        _search(matcher, order, trip, now_s)


def _search(matcher: Matcher, order: Order, trip: Trip, now_s: float) -> None:
    # A scratch index gives the searches something to find, and leaves the real one clean.
    scratch = Matcher.empty(matcher.cost_model, matcher.settings, matcher.rankers)
    scratch.add(order, now_s)
    scratch.add(trip, now_s)
    if isinstance(pair := scratch.check_pair(trip, order, now_s), FeasiblePair):
        route_of(scratch, pair.ranking, 0)
    for each in (scratch, matcher):
        each.match_trips(order, DEFAULT_LIMIT, now_s, Stopwatch())
        for query in (trip, replace(trip, destination=None, scene=Scene.NEARBY)):
            each.match_orders(query, DEFAULT_LIMIT, now_s, Stopwatch())
