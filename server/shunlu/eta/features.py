"""An order as the models see it. Training and serving both come through `Describer.row`."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import cos, hypot, isnan, log1p, nan, radians
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.eta import activity
from shunlu.eta.activity import Where
from shunlu.eta.cells import area_of, dropoff_cells, pickup_cells
from shunlu.eta.orders import Order
from shunlu.eta.stages import Span
from shunlu.features.schema import Schema
from shunlu.geo import Place
from shunlu.roads.network import Roads

ATTENDED_COURIERS = 64
COURIER_FEATURES = ("is_present", "distance_km", "log_distance", "orders_in_hand", "familiarity")
EVERYONE = "all"
_METRES_A_DEGREE = 111_195

# After a profile's figures come these, of which all but the first are for merchants alone.
PROFILE_EXTRAS = ("usual_wait_s", "code", "lat", "lng")
Lookup = Callable[[str], list[float] | None]


def profile_names(spans: Sequence[Span]) -> list[str]:
    return ["trust", *(f"slowness_{span.name}" for span in spans), *PROFILE_EXTRAS]


def feature_groups(spans: Sequence[Span]) -> dict[str, list[str]]:
    """The columns, in order. A caller may know one group and not another."""

    def profile(of: str) -> list[str]:
        return [f"{of}_{name}" for name in profile_names(spans)[: -len(PROFILE_EXTRAS)]]

    return {
        "time": ["hour", "hour_of_day", "weekday", "is_weekend"],
        "merchant": ["merchant_code", "usual_wait_s", *profile("merchant")],
        "kind": ["city_id", "goods_type"],
        "pickup": ["pickup_lat", "pickup_lng", *profile("area"), *profile("block")],
        "distance": ["distance_m", "log_distance"],
        "dropoff": ["dropoff_lat", "dropoff_lng", *profile("dropoff")],
        "route": ["straight_m", "north_m", "east_m", *profile("route")],
        "road": ["road_s"],
        "customer": profile("customer"),
        "price": ["log_price"],
        "building": ["floor", "has_lift"],
        "sky": ["weather", "temperature_c", "precipitation_mm"],
        "courier": ["courier_distance_m"],
        "candidates": ["candidates", "nearest_m", "nearest_free_m", "mean_in_hand"],
        "real_time": list(activity.FEATURES),
    }


CODED_WORDS = "city_id", "goods_type", "weather"
CATEGORIES = "hour_of_day", "weekday", "merchant_code", *CODED_WORDS


def merchant_keys(order: Order, area: str) -> tuple[str, str, str, str]:
    """Of the merchant's profile, and then of ever wider circles of its peers."""
    goods = order.goods_type.strip().casefold()
    peers = f"peers {area or order.city_id.casefold()} {goods}"
    return f"merchant {order.merchant_id}", peers, f"goods {goods}", EVERYONE


def other_keys(order: Order, pickup: Place | None) -> tuple[str, str, str, str, str]:
    """Of the area, block, drop-off, route and customer. Empty where the order does not say."""
    area, block = pickup_cells(pickup.lat, pickup.lng) if pickup else ("", "")
    end = order.dropoff and dropoff_cells(order.dropoff.lat, order.dropoff.lng)
    return (
        area and f"area {area}",
        block and f"block {block}",
        f"dropoff {end[1]}" if end else "",
        f"route {area} {end[0]}" if area and end else "",
        order.customer_id and f"customer {order.customer_id}",
    )


class Described(msgspec.Struct, frozen=True, gc=False):
    values: list[float]
    """All but the real-time features, which come last."""
    where: Where
    is_new_merchant: bool
    usual_wait_s: float
    distance_m: float
    road_s: float


@dataclass(frozen=True)
class Describer:
    zone: ZoneInfo
    words: Schema
    span_count: int
    detour_factor: float
    """The usual ratio of a delivery's distance to the straight line."""
    profile_of: Lookup

    def row(self, order: Order, roads: Roads | None) -> Described:
        find, width = self.profile_of, 1 + self.span_count
        merchant = find(f"merchant {order.merchant_id}")
        pickup, dropoff = order.pickup, order.dropoff
        if not pickup and merchant and not isnan(merchant[-1]):
            pickup = Place(*merchant[-2:])
        area = area_of(pickup)
        unseen, unknown = [0.0] * width, [nan] * width
        is_new = merchant is None
        if merchant is None:
            peers = next(filter(None, map(find, merchant_keys(order, area)[1:])), None)
            merchant = [0, *(peers or [*unseen, nan])[1 : width + 1], nan]
        of_area, of_block, of_dropoff, of_route, of_customer = [
            (find(key) or unseen)[:width] if key else unknown for key in other_keys(order, pickup)
        ]
        north_m, east_m = _step_m(pickup, dropoff)
        straight_m = hypot(north_m, east_m)
        distance_m = order.distance_m
        if isnan(distance_m):
            distance_m = self.detour_factor * straight_m
        road_s = _road_s(roads, pickup, dropoff, order.placed_s) if roads else nan
        local = datetime.fromtimestamp(order.placed_s, self.zone)
        weekday, usual_wait_s = local.weekday(), merchant[width]
        city, goods, weather = [
            self.words.code(name, word) if (word := getattr(order, name)) else nan
            for name in CODED_WORDS
        ]
        # fmt: off
        values = [
            local.hour + local.minute / 60, local.hour, weekday, weekday >= 5,
            merchant[width + 1], usual_wait_s, *merchant[:width],
            city, goods,
            *((pickup.lat, pickup.lng) if pickup else (nan, nan)), *of_area, *of_block,
            distance_m, log1p(distance_m / 1000),
            *((dropoff.lat, dropoff.lng) if dropoff else (nan, nan)), *of_dropoff,
            straight_m, north_m, east_m, *of_route,
            road_s,
            *of_customer,
            log1p(order.price),
            order.floor, order.has_lift,
            weather, order.temperature_c, order.precipitation_mm,
            order.courier_distance_m,
            *(_candidates(order) if order.couriers else (nan, nan, nan, nan)),
        ]
        # fmt: on
        where = Where(area, order.city_id.casefold(), order.merchant_id)
        return Described(values, where, is_new, usual_wait_s, distance_m, road_s)


def courier_sets(orders: Sequence[Order]) -> NDArray[np.float32]:
    """[orders, couriers, COURIER_FEATURES], padded with zeros. Always one slot or more."""
    slots = max(1, min(ATTENDED_COURIERS, max(len(order.couriers) for order in orders)))
    cells = array("f")
    for order in orders:
        nearest = order.couriers if len(order.couriers) <= slots else sorted(order.couriers)[:slots]
        for distance_m, in_hand, familiarity in nearest:
            cells.fromlist(
                [1, distance_m / 1000, log1p(distance_m / 100), in_hand, log1p(familiarity)]
            )
        cells.fromlist([0] * ((slots - len(nearest)) * len(COURIER_FEATURES)))
    return np.ndarray((len(orders), slots, len(COURIER_FEATURES)), np.float32, cells)


def straight_line_m(a: Place | None, b: Place | None) -> float:
    return hypot(*_step_m(a, b))


def _step_m(a: Place | None, b: Place | None) -> tuple[float, float]:
    """North and east."""
    if not a or not b:
        return nan, nan
    east = ((b.lng - a.lng + 180) % 360 - 180) * cos(radians(a.lat + b.lat) / 2)
    return _METRES_A_DEGREE * (b.lat - a.lat), _METRES_A_DEGREE * east


def _candidates(order: Order) -> tuple[float, ...]:
    distances_m, in_hand, _ = zip(*order.couriers, strict=True)
    free_m = [distance_m for distance_m, held, _ in order.couriers if not held]
    return len(in_hand), min(distances_m), min(free_m, default=nan), sum(in_hand) / len(in_hand)


def _road_s(roads: Roads, start: Place | None, end: Place | None, time_s: float) -> float:
    if not (start and end):
        return nan
    try:
        cost = roads.cost(roads.snap(start, "pickup"), roads.snap(end, "dropoff"), "dropoff")
    except InvalidInput:
        return nan
    return cost.duration_s * roads.traffic_factor(time_s)
