"""An order's features. Training and serving both compute them with `FeatureExtractor`."""

import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from math import cos, hypot, inf, isnan, log1p, nan, radians
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.eta import realtime
from shunlu.eta.cells import area_around, area_of, neighbourhood_of, pickup_cells
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import GroupKeys
from shunlu.eta.stages import Span
from shunlu.features.attributes import AttributeReader
from shunlu.features.schema import Schema
from shunlu.geo import Place
from shunlu.roads.network import Roads

ATTENDED_COURIERS = 64
COURIER_FEATURES = ("is_present", "distance_km", "log_distance", "orders_in_hand", "familiarity")
ALL_MERCHANTS = "all"
ATTRIBUTE_PREFIX = "order."
PRICE, PROMISED_LEAD = "price", "promised_lead_s"
NO_EXTRAS = Schema((), {})
_METRES_PER_DEGREE = 111_195
_COURIER = struct.Struct(f"{len(COURIER_FEATURES)}f")

# A stored profile ends with these columns. All but the first are for merchants alone.
PROFILE_EXTRAS = ("usual_wait_s", "code", "lat", "lng")
Lookup = Callable[[str], list[float] | None]


def profile_names(spans: Sequence[Span]) -> list[str]:
    """Lists a profile's stored columns.

    "trust" is the shrinkage weight n / (n + prior) of a profile with n orders. "slowness" is a
    smoothed target encoding: the mean residual of the span's log duration, given the distance.
    """
    return ["trust", *(f"slowness_{span.name}" for span in spans), *PROFILE_EXTRAS]


def feature_groups(spans: Sequence[Span], extras: Sequence[str] = ()) -> dict[str, list[str]]:
    """Lists the feature columns in order, in groups that are present or missing together.

    Only some models have `extras`: PRICE, PROMISED_LEAD and then attributes.
    """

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
        "extras": list(extras),
        "real_time": list(realtime.FEATURES),
    }


def attribute_keys(names: Sequence[str]) -> list[str]:
    return [n.removeprefix(ATTRIBUTE_PREFIX) for n in names if n.startswith(ATTRIBUTE_PREFIX)]


TEXT_CATEGORIES = "city_id", "goods_type", "weather"
CATEGORIES = "hour_of_day", "weekday", "merchant_code", *TEXT_CATEGORIES


def merchant_keys(merchant_id: str, city_id: str, goods_type: str, area: str) -> list[str]:
    """Returns the key of the merchant's profile, and then those of ever wider peer groups."""
    goods = goods_type.strip().casefold()
    peers = f"peers {area or city_id.casefold()} {goods}"
    return [f"merchant {merchant_id}", peers, f"goods {goods}", ALL_MERCHANTS]


def pickup_keys(pickup: Place | None) -> list[str]:
    """Returns the profile keys of the area and the block, which are empty with no pickup."""
    if not pickup:
        return ["", ""]
    area, block = pickup_cells(pickup.lat, pickup.lng)
    return [f"area {area}", f"block {block}"]


def customer_keys(order: DeliveryOrder, area: str) -> tuple[str, str, str]:
    """Returns the profile keys of the drop-off, the route and the customer, or empty strings."""
    customer = order.customer_id and f"customer {order.customer_id}"
    if not order.dropoff:
        return "", "", customer
    dropoff, route = _dropoff_keys(area, neighbourhood_of(order.dropoff))
    return dropoff, route, customer


@lru_cache(20_000)
def _dropoff_keys(area: str, neighbourhood: int) -> tuple[str, str]:
    return f"dropoff {neighbourhood}", area and f"route {area} {area_around(neighbourhood)}"


class OrderFeatures(msgspec.Struct, frozen=True, gc=False):
    order: DeliveryOrder
    values: list[float]
    """These are all the features but the real-time ones, which come last."""
    keys: GroupKeys
    is_new_merchant: bool
    usual_wait_s: float
    distance_m: float
    road_s: float


class _MerchantFeatures(NamedTuple):
    """A merchant's orders share these features, so they are cached."""

    values: list[float]
    pickup: Place | None
    keys: GroupKeys
    is_new_merchant: bool
    usual_wait_s: float


class FeatureExtractor:
    def __init__(
        self,
        zone: ZoneInfo,
        vocabulary: Schema,
        span_count: int,
        detour_factor: float,
        profile_of: Lookup,
        cache_size: int = 20_000,
        extras: Schema = NO_EXTRAS,
    ) -> None:
        """`detour_factor` is the usual ratio of a delivery's distance to the straight line.
        `cache_size` must be 0 if the profiles change, as they do in training.
        """
        self.detour_factor = detour_factor
        self._zone = zone
        self._vocabulary = vocabulary
        self._width = 1 + span_count
        self._profile_of = profile_of
        self._has_price, self._has_promise = PRICE in extras.names, PROMISED_LEAD in extras.names
        self._attributes = AttributeReader(extras, ATTRIBUTE_PREFIX)
        self._merchant = lru_cache(cache_size)(self._find_merchant)
        self._profile = lru_cache(cache_size)(self._find_profile)

    def extract(self, order: DeliveryOrder, roads: Roads | None) -> OrderFeatures:
        """Raises InvalidInput if an attribute is text where the model learnt a number."""
        of_merchant, pickup, keys, is_new, usual_wait_s = self._merchant(
            order.merchant_id, order.city_id, order.goods_type, order.pickup
        )
        of_dropoff, of_route, of_customer = map(self._profile, customer_keys(order, keys.area))
        dropoff, distance_m = order.dropoff, order.distance_m
        north_m, east_m = _offset_m(pickup, dropoff)
        straight_m = hypot(north_m, east_m)
        if isnan(distance_m):
            distance_m = self.detour_factor * straight_m
        road_s = _road_s(roads, pickup, dropoff, order.placed_s) if roads else nan
        # fmt: off
        values = [
            *_time_features(order.placed_s // 60, self._zone),
            *of_merchant,
            distance_m, log1p(distance_m / 1000),
            *((dropoff.lat, dropoff.lng) if dropoff else (nan, nan)), *of_dropoff,
            straight_m, north_m, east_m, *of_route,
            road_s,
            *of_customer,
            log1p(order.price),
            order.floor, order.has_lift,
            self._code("weather", order.weather), order.temperature_c, order.precipitation_mm,
            order.courier_distance_m,
            *(_candidate_summary(order) if order.couriers else (nan, nan, nan, nan)),
        ]
        # fmt: on
        if self._has_price:
            values.append(order.price)
        if self._has_promise:
            values.append(order.promised_s - order.placed_s)
        if self._attributes.names:
            values += self._attributes.values(order.attributes, "attributes")
        return OrderFeatures(order, values, keys, is_new, usual_wait_s, distance_m, road_s)

    def _find_merchant(
        self, merchant_id: str, city_id: str, goods_type: str, pickup: Place | None
    ) -> _MerchantFeatures:
        merchant, width = self._profile_of(f"merchant {merchant_id}"), self._width
        if not pickup and merchant and not isnan(merchant[-1]):
            pickup = Place(lat=merchant[-2], lng=merchant[-1])
        keys, is_new = GroupKeys(area_of(pickup), city_id.casefold(), merchant_id), merchant is None
        if merchant is None:
            hierarchy = merchant_keys(merchant_id, city_id, goods_type, keys.area)[1:]
            peers = next(filter(None, map(self._profile_of, hierarchy)), [*[0.0] * width, nan])
            merchant = [0, *peers[1 : width + 1], nan]
        of_area, of_block = map(self._profile, pickup_keys(pickup))
        usual_wait_s, code = merchant[width : width + 2]
        # fmt: off
        values = [
            code, usual_wait_s, *merchant[:width],
            self._code("city_id", city_id), self._code("goods_type", goods_type),
            *((pickup.lat, pickup.lng) if pickup else (nan, nan)), *of_area, *of_block,
        ]
        # fmt: on
        return _MerchantFeatures(values, pickup, keys, is_new, usual_wait_s)

    def _find_profile(self, key: str) -> list[float]:
        if not key:
            return [nan] * self._width
        return (self._profile_of(key) or [0.0] * self._width)[: self._width]

    def _code(self, name: str, text: str) -> float:
        return self._vocabulary.code(name, text) if text else nan


@lru_cache(64)
def _time_features(minute: float, zone: ZoneInfo) -> tuple[float, ...]:
    local = datetime.fromtimestamp(60 * minute, zone)
    return local.hour + local.minute / 60, local.hour, local.weekday(), local.weekday() >= 5


def courier_sets(orders: Sequence[DeliveryOrder]) -> NDArray[np.float32]:
    """Returns the attention input, [orders, 1 or more couriers, COURIER_FEATURES], zero-padded."""
    slots = max(1, min(ATTENDED_COURIERS, max(len(order.couriers) for order in orders)))
    cells: list[bytes] = []
    pack = _COURIER.pack
    for order in orders:
        nearest = order.couriers if len(order.couriers) <= slots else sorted(order.couriers)[:slots]
        cells += [
            pack(
                1.0,
                each.distance_m / 1000.0,
                log1p(each.distance_m / 100.0),
                each.orders_in_hand,
                log1p(each.familiarity),
            )
            for each in nearest
        ]
        cells.append(bytes(_COURIER.size * (slots - len(nearest))))
    shape = len(orders), slots, len(COURIER_FEATURES)
    return np.ndarray(shape, np.float32, bytearray().join(cells))


def straight_line_m(a: Place | None, b: Place | None) -> float:
    return hypot(*_offset_m(a, b))


def _offset_m(a: Place | None, b: Place | None) -> tuple[float, float]:
    """Returns how far north and east `b` is from `a`."""
    if not a or not b:
        return nan, nan
    east = ((b.lng - a.lng + 180) % 360 - 180) * cos(radians(a.lat + b.lat) / 2)
    return _METRES_PER_DEGREE * (b.lat - a.lat), _METRES_PER_DEGREE * east


def _candidate_summary(order: DeliveryOrder) -> tuple[float, ...]:
    nearest_m = nearest_free_m = inf
    in_hand = 0.0
    for courier in order.couriers:
        if courier.distance_m < nearest_m:
            nearest_m = courier.distance_m
        if courier.orders_in_hand:
            in_hand += courier.orders_in_hand
        elif courier.distance_m < nearest_free_m:
            nearest_free_m = courier.distance_m
    count = len(order.couriers)
    return count, nearest_m, nearest_free_m if nearest_free_m < inf else nan, in_hand / count


def _road_s(roads: Roads, start: Place | None, end: Place | None, time_s: float) -> float:
    if not (start and end):
        return nan
    try:
        cost = roads.cost(roads.snap(start, "pickup"), roads.snap(end, "dropoff"), "dropoff")
    except InvalidInput:
        return nan
    return roads.drive_s(time_s, cost.duration_s)
