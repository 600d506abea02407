"""Which features go when an input is missing: for feature dropout, and for calibration."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from shunlu.eta.config import MissingInputs
from shunlu.eta.features import PRICE
from shunlu.eta.inputs import CUSTOMER
from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import is_expected

NEW_MERCHANT = "NEW_MERCHANT"
_TRIP = "distance", "dropoff", "route", "road"
_DUTY = "area_couriers_on_duty", "city_couriers_on_duty"
_LONGITUDES = "pickup_lng", "dropoff_lng"
LONE_DROPOUT = 0.08
# Feature dropout masks these groups or columns with these probabilities, since callers may send
# less than the training file had. The first mask is what POST /predict/ lacks.
DROPOUT: list[tuple[float, tuple[str, ...]]] = [
    (0.2, (*_TRIP, "customer", PRICE, "building", "sky")),
    (0.3, _DUTY),
    (0.5, ("candidates",)),
    (0.5, ("courier",)),
    (0.4, ("road",)),
    (0.1, ("dropoff", "route", "road")),
    (0.04, ("pickup", "route", "road")),
    (0.05, ("extras",)),
    *(
        (LONE_DROPOUT, (name,))
        for name in (
            *("customer", PRICE, "floor", "has_lift", "city_id", "goods_type"),
            *("weather", "temperature_c", "precipitation_mm"),
        )
    ),
]
_HIDDEN = {
    "NO_REAL_TIME": ("real_time",),
    "NO_DISTANCE": _TRIP,
    "NO_COURIERS": ("candidates", "courier"),
    "NO_ROAD_TIME": ("road",),
    "NO_DUTY_EVENTS": _DUTY,
    NEW_MERCHANT: ("merchant_id",),
    "pickup_lat": ("pickup", "route", "road"),
    "dropoff_lat": ("dropoff", "route", "road"),
    "distance_m": ("distance",),
    CUSTOMER: ("customer", CUSTOMER),
}


def hidden_by(missing: Iterable[str]) -> Iterator[str]:
    """Yields the groups and columns that those inputs, or MissingInputs, stand for."""
    for name in missing:
        yield from _HIDDEN.get(name, (name,))


def columns_of(hidden: Iterable[str], groups: Mapping[str, Sequence[str]]) -> list[str]:
    return [column for name in hidden for column in (name, *groups.get(name, ()))]


def calibrated_inputs(expected: int, inputs: Mapping[str, Distribution]) -> list[str]:
    """Lists what an estimate can name as missing. A latitude stands for its place."""
    named = (name for name, trained in inputs.items() if is_expected(trained))
    return [*MissingInputs(expected).names, *(n for n in named if n not in _LONGITUDES)]
