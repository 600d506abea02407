"""One straight two-way road of 50 km, with no junction. A kilometre takes 100 s."""

import string
from functools import cache

from msgspec.structs import replace

from shunlu.matching.items import Order, Progress, Scene, Stop, Trip, Window
from shunlu.roads.network import Roads
from tests.matching.engine import NOW, Engine
from tests.towns import draw


@cache
def town():
    nodes = string.ascii_lowercase
    return draw("--".join(nodes), ways={nodes: {}}, metres_per_edge=2000)


def with_traffic(hour_factors):
    roads = town().roads
    return Roads(replace(roads.manifest, hour_factors=hour_factors), roads.arrays)


def engine(*items, roads=None, **settings):
    return Engine(roads or town().roads, items, **settings)


def at(km, **options):
    return town().at("a", east_m=1000 * km, **options)


def window(earliest_s, latest_s):
    """The times are in seconds from now."""
    return Window(NOW + earliest_s, NOW + latest_s)


def order(from_km, to_km, id="new", **fields):
    """By default the rider is ready now, and for two hours."""
    if "recurrence" not in fields:
        fields.setdefault("window", window(0, 7200))
    return Order(id, at(from_km), at(to_km), **fields)


def trip(from_km=10, to_km=28, id="trip", **fields):
    """By default it leaves now, and no later. 18 km are 1,800 s, with a budget of 600 s."""
    if not fields.keys() & {"recurrence", "progress"}:
        fields.setdefault("window", window(0, 0))
    if to_km is None:
        return Trip(id, at(from_km), None, scene=Scene.NEARBY, **fields)
    return Trip(id, at(from_km), at(to_km), **fields)


def progress(km, *served_km):
    return Progress(at(km), NOW, tuple(map(at, served_km)))


def carrying(trip, stops, *booked):
    """In `stops`, "A" picks up the order "a", and "a" drops it off."""
    listed = tuple(Stop(letter.lower(), letter.isupper()) for letter in stops)
    return replace(trip, stops=listed, booked=booked)


def verdict(trip, order, **settings):
    """Returns what CheckPair says, once both searches have agreed with it."""
    book = engine(trip, order, **settings)
    checked = book.check_pair(trip, order)
    for found in (book.match_orders(trip), book.match_trips(order)):
        assert [match[:8] for match in found.matches.values()] == (
            [checked.match[:8]] if checked.match else []
        )
    return checked
