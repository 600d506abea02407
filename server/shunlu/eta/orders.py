"""What is known of a delivery when it is placed."""

from math import nan
from types import MappingProxyType

import msgspec

from shunlu.errors import InvalidInput
from shunlu.features.attributes import Attributes
from shunlu.geo import Place
from shunlu.limits import MAX_ID_BYTES, check_at_most, check_id

MAX_COURIERS = 200
_FARTHEST_M = 5_000_000
# These are the years 1990 and 2100.
_EARLIEST_S, _LATEST_S = 631_152_000.0, 4_102_444_800.0
RANGES = {
    "distance_m": (0, _FARTHEST_M),
    "courier_distance_m": (0, _FARTHEST_M),
    "price": (0, 10**12),
    "floor": (-20, 300),
    "temperature_c": (-90, 70),
    "precipitation_mm": (0, 2000),
}
NO_ATTRIBUTES: Attributes = MappingProxyType({})
TEXT_FIELDS = ("customer_id", "city_id", "goods_type", "weather")
# A float is compared with another several times as fast as with an int.
_LIMITS = [(name, float(low), float(high)) for name, (low, high) in RANGES.items()]
_FARTHEST_COURIER_M = float(_FARTHEST_M)


class Courier(msgspec.Struct, frozen=True, order=True, gc=False):
    """This is a candidate courier, who might accept the order."""

    distance_m: float
    orders_in_hand: float = 0
    familiarity: float = 0
    """Familiarity is the number of the courier's earlier pickups in the order's cell."""


class DeliveryOrder(msgspec.Struct, frozen=True, gc=False):
    """A missing number is NaN, and missing text is empty."""

    id: str
    merchant_id: str
    placed_s: float
    pickup: Place | None = None
    dropoff: Place | None = None
    customer_id: str = ""
    city_id: str = ""
    goods_type: str = ""
    weather: str = ""
    distance_m: float = nan
    courier_distance_m: float = nan
    price: float = nan
    floor: float = nan
    has_lift: float = nan
    temperature_c: float = nan
    precipitation_mm: float = nan
    couriers: tuple[Courier, ...] = ()
    promised_s: float = nan
    """A scheduled delivery is promised for this time."""
    attributes: Attributes = NO_ATTRIBUTES


def checked(order: DeliveryOrder) -> DeliveryOrder:
    check_id(order.merchant_id, "merchant_id")
    if not _EARLIEST_S <= order.placed_s <= _LATEST_S:
        raise InvalidInput("BAD_TIME", "is unset, or not from 1990 to 2100.", "placed_at")
    if order.promised_s < _EARLIEST_S or order.promised_s > _LATEST_S:
        raise InvalidInput("BAD_TIME", "is not from 1990 to 2100.", "promised_at")
    for name, low, high in _LIMITS:
        value = getattr(order, name)
        if value < low or value > high:
            message = f"{value:g} is not from {low:,.0f} to {high:,.0f}."
            raise InvalidInput("BAD_VALUE", message, name)
    texts = order.id, order.customer_id, order.city_id, order.goods_type, order.weather
    if len("".join(texts).encode()) > MAX_ID_BYTES:
        for name, text in zip(("order_id", *TEXT_FIELDS), texts, strict=True):
            check_at_most(len(text.encode()), MAX_ID_BYTES, "bytes", name)
    return order


def checked_courier(distance_m: float, orders_in_hand: float, familiarity: float) -> Courier:
    if not 0.0 <= distance_m <= _FARTHEST_COURIER_M:
        message = f"{distance_m:g} is not from 0 to {_FARTHEST_M:,}."
        raise InvalidInput("BAD_VALUE", message, "couriers.distance_m")
    return Courier(distance_m, orders_in_hand, familiarity)
