"""An order as the models see it. Training and serving both come through `Describer.row`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import cos, hypot, isnan, log1p, nan, radians
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from h3.api.basic_int import latlng_to_cell
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.eta import activity
from shunlu.eta.activity import Where, area_of
from shunlu.eta.orders import Order
from shunlu.eta.stages import Span
from shunlu.features.schema import Schema
from shunlu.geo import Place
from shunlu.roads.network import Roads

BLOCK_RESOLUTION, DROPOFF_RESOLUTION = 9, 8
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


CATEGORIES = ("hour_of_day", "weekday", "merchant_code", "city_id", "goods_type", "weather")


class Keys(NamedTuple):
    """Where an order's profiles are kept. A key is empty where the order does not say."""

    merchant: str
    peers: str
    goods: str
    area: str
    block: str
    dropoff: str
    route: str
    customer: str


def keys_of(order: Order, pickup: Place | None, area: str) -> Keys:
    goods, end = order.goods_type.strip().casefold(), order.dropoff
    return Keys(
        f"merchant {order.merchant_id}",
        f"peers {area or order.city_id.casefold()} {goods}",
        f"goods {goods}",
        area and f"area {area}",
        f"block {latlng_to_cell(pickup.lat, pickup.lng, BLOCK_RESOLUTION)}" if pickup else "",
        f"dropoff {latlng_to_cell(end.lat, end.lng, DROPOFF_RESOLUTION)}" if end else "",
        f"route {area} {area_of(end)}" if area and end else "",
        order.customer_id and f"customer {order.customer_id}",
    )


class Described(NamedTuple):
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
        find, width, code = self.profile_of, 1 + self.span_count, self.words.code
        merchant = find(f"merchant {order.merchant_id}")
        pickup, dropoff = order.pickup, order.dropoff
        if not pickup and merchant and not isnan(merchant[-1]):
            pickup = Place(*merchant[-2:])
        area = area_of(pickup)
        keys = keys_of(order, pickup, area)
        unseen, unknown = [0.0] * width, [nan] * width
        is_new = merchant is None
        if merchant is None:
            peers = find(keys.peers) or find(keys.goods) or find(EVERYONE)
            merchant = [0, *(peers or [*unseen, nan])[1 : width + 1], nan]
        of_area, of_block, of_dropoff, of_route, of_customer = [
            (find(key) or unseen)[:width] if key else unknown for key in keys[3:]
        ]
        north_m, east_m = _step_m(pickup, dropoff)
        straight_m = hypot(north_m, east_m)
        distance_m = order.distance_m
        if isnan(distance_m):
            distance_m = self.detour_factor * straight_m
        road_s = _road_s(roads, pickup, dropoff, order.placed_s)
        local = datetime.fromtimestamp(order.placed_s, self.zone)
        weekday, usual_wait_s = local.weekday(), merchant[width]
        # fmt: off
        values = [
            local.hour + local.minute / 60, local.hour, weekday, weekday >= 5,
            merchant[width + 1], usual_wait_s, *merchant[:width],
            code("city_id", order.city_id), code("goods_type", order.goods_type),
            *((pickup.lat, pickup.lng) if pickup else (nan, nan)), *of_area, *of_block,
            distance_m, log1p(distance_m / 1000),
            *((dropoff.lat, dropoff.lng) if dropoff else (nan, nan)), *of_dropoff,
            straight_m, north_m, east_m, *of_route,
            road_s,
            *of_customer,
            log1p(order.price),
            order.floor, order.has_lift,
            code("weather", order.weather), order.temperature_c, order.precipitation_mm,
            order.courier_distance_m,
            *(_candidates(order) if order.couriers else (nan, nan, nan, nan)),
        ]
        # fmt: on
        where = Where(area, order.city_id.casefold(), order.merchant_id)
        return Described(values, where, is_new, usual_wait_s, distance_m, road_s)


def courier_sets(orders: Sequence[Order]) -> NDArray[np.float32]:
    """[orders, couriers, COURIER_FEATURES], padded with zeros. Always one slot or more."""
    nearest = [sorted(order.couriers)[:ATTENDED_COURIERS] for order in orders]
    sets = np.zeros((len(orders), max(1, *map(len, nearest)), len(COURIER_FEATURES)), np.float32)
    for row, couriers in enumerate(nearest):
        if couriers:
            sets[row, : len(couriers)] = [
                (
                    1,
                    min(each.distance_m / 1000, 20),
                    log1p(each.distance_m / 100),
                    min(each.orders_in_hand, 20),
                    log1p(each.familiarity),
                )
                for each in couriers
            ]
    return sets


def straight_line_m(a: Place | None, b: Place | None) -> float:
    return hypot(*_step_m(a, b))


def _step_m(a: Place | None, b: Place | None) -> tuple[float, float]:
    """North and east."""
    if not a or not b:
        return nan, nan
    east = ((b.lng - a.lng + 180) % 360 - 180) * cos(radians(a.lat + b.lat) / 2)
    return _METRES_A_DEGREE * (b.lat - a.lat), _METRES_A_DEGREE * east


def _candidates(order: Order) -> tuple[float, ...]:
    couriers = order.couriers
    free_m = [each.distance_m for each in couriers if not each.orders_in_hand]
    in_hand = sum([each.orders_in_hand for each in couriers]) / len(couriers)
    return len(couriers), min(couriers).distance_m, min(free_m, default=nan), in_hand


def _road_s(roads: Roads | None, start: Place | None, end: Place | None, time_s: float) -> float:
    if not (roads and start and end):
        return nan
    try:
        cost = roads.cost(roads.snap(start, "pickup"), roads.snap(end, "dropoff"), "dropoff")
    except InvalidInput:
        return nan
    return cost.duration_s * roads.traffic_factor(time_s)
