"""An order as the models see it. Training and serving both come through `Describer.row`."""

import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from math import cos, hypot, isnan, log1p, nan, radians
from typing import NamedTuple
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
_COURIER = struct.Struct(f"{len(COURIER_FEATURES)}f")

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


def merchant_keys(merchant_id: str, city_id: str, goods_type: str, area: str) -> list[str]:
    """Of the merchant's profile, and then of ever wider circles of its peers."""
    goods = goods_type.strip().casefold()
    peers = f"peers {area or city_id.casefold()} {goods}"
    return [f"merchant {merchant_id}", peers, f"goods {goods}", EVERYONE]


def pickup_keys(pickup: Place | None) -> list[str]:
    """Of the area and the block. Empty where the order does not say."""
    if not pickup:
        return ["", ""]
    area, block = pickup_cells(pickup.lat, pickup.lng)
    return [f"area {area}", f"block {block}"]


def customer_keys(order: Order, area: str) -> tuple[str, str, str]:
    """Of the drop-off, the route and the customer. Empty where the order does not say."""
    customer = order.customer_id and f"customer {order.customer_id}"
    if not order.dropoff:
        return "", "", customer
    end_area, neighbourhood = dropoff_cells(order.dropoff.lat, order.dropoff.lng)
    return f"dropoff {neighbourhood}", area and f"route {area} {end_area}", customer


class Described(msgspec.Struct, frozen=True, gc=False):
    values: list[float]
    """All but the real-time features, which come last."""
    where: Where
    is_new_merchant: bool
    usual_wait_s: float
    distance_m: float
    road_s: float


class _Origin(NamedTuple):
    """What a merchant's orders share."""

    values: list[float]
    pickup: Place | None
    where: Where
    is_new_merchant: bool
    usual_wait_s: float


class Describer:
    def __init__(
        self,
        zone: ZoneInfo,
        words: Schema,
        span_count: int,
        detour_factor: float,
        profile_of: Lookup,
        cached: int = 0,
    ) -> None:
        """`detour_factor` is the usual ratio of a delivery's distance to the straight line.
        `cached` is how many merchants and profiles to keep at hand, if profiles never change.
        """
        self.detour_factor = detour_factor
        self._zone = zone
        self._words = words
        self._width = 1 + span_count
        self._profile_of = profile_of
        self._origin = lru_cache(cached)(self._find_origin)
        self._figures = lru_cache(cached)(self._find_figures)

    def row(self, order: Order, roads: Roads | None) -> Described:
        of_origin, pickup, where, is_new, usual_wait_s = self._origin(
            order.merchant_id, order.city_id, order.goods_type, order.pickup
        )
        of_dropoff, of_route, of_customer = map(self._figures, customer_keys(order, where.area))
        dropoff, distance_m = order.dropoff, order.distance_m
        north_m, east_m = _step_m(pickup, dropoff)
        straight_m = hypot(north_m, east_m)
        if isnan(distance_m):
            distance_m = self.detour_factor * straight_m
        road_s = _road_s(roads, pickup, dropoff, order.placed_s) if roads else nan
        # fmt: off
        values = [
            *_clock(order.placed_s // 60, self._zone),
            *of_origin,
            distance_m, log1p(distance_m / 1000),
            *((dropoff.lat, dropoff.lng) if dropoff else (nan, nan)), *of_dropoff,
            straight_m, north_m, east_m, *of_route,
            road_s,
            *of_customer,
            log1p(order.price),
            order.floor, order.has_lift,
            self._code("weather", order.weather), order.temperature_c, order.precipitation_mm,
            order.courier_distance_m,
            *(_candidates(order) if order.couriers else (nan, nan, nan, nan)),
        ]
        # fmt: on
        return Described(values, where, is_new, usual_wait_s, distance_m, road_s)

    def _find_origin(
        self, merchant_id: str, city_id: str, goods_type: str, pickup: Place | None
    ) -> _Origin:
        merchant, width = self._profile_of(f"merchant {merchant_id}"), self._width
        if not pickup and merchant and not isnan(merchant[-1]):
            pickup = Place(*merchant[-2:])
        where, is_new = Where(area_of(pickup), city_id.casefold(), merchant_id), merchant is None
        if merchant is None:
            circles = merchant_keys(merchant_id, city_id, goods_type, where.area)[1:]
            peers = next(filter(None, map(self._profile_of, circles)), [*[0.0] * width, nan])
            merchant = [0, *peers[1 : width + 1], nan]
        of_area, of_block = map(self._figures, pickup_keys(pickup))
        usual_wait_s, code = merchant[width : width + 2]
        # fmt: off
        values = [
            code, usual_wait_s, *merchant[:width],
            self._code("city_id", city_id), self._code("goods_type", goods_type),
            *((pickup.lat, pickup.lng) if pickup else (nan, nan)), *of_area, *of_block,
        ]
        # fmt: on
        return _Origin(values, pickup, where, is_new, usual_wait_s)

    def _find_figures(self, key: str) -> list[float]:
        if not key:
            return [nan] * self._width
        return (self._profile_of(key) or [0.0] * self._width)[: self._width]

    def _code(self, name: str, word: str) -> float:
        return self._words.code(name, word) if word else nan


@lru_cache(64)
def _clock(minute: float, zone: ZoneInfo) -> tuple[float, ...]:
    local = datetime.fromtimestamp(60 * minute, zone)
    return local.hour + local.minute / 60, local.hour, local.weekday(), local.weekday() >= 5


def courier_sets(orders: Sequence[Order]) -> NDArray[np.float32]:
    """[orders, couriers, COURIER_FEATURES], padded with zeros. Always one slot or more."""
    slots = max(1, min(ATTENDED_COURIERS, max(len(order.couriers) for order in orders)))
    cells: list[bytes] = []
    for order in orders:
        nearest = order.couriers if len(order.couriers) <= slots else sorted(order.couriers)[:slots]
        cells += [
            _COURIER.pack(1.0, distance_m / 1000, log1p(distance_m / 100), held, log1p(familiarity))
            for distance_m, held, familiarity in nearest
        ]
        cells.append(bytes(_COURIER.size * (slots - len(nearest))))
    shape = len(orders), slots, len(COURIER_FEATURES)
    return np.ndarray(shape, np.float32, bytearray().join(cells))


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
