"""Checks that a new map covers the area that the server already serves."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.matching.items import Order, Trip
from shunlu.matching.records import item_of
from shunlu.roads.network import Roads
from shunlu.store.records import Store

_SAMPLE_SIZE = 1000
# Fewer items than this may all lie on one street that has been closed.
_TELLING_ITEMS = 10
_FORCE = "If that is meant, reload with --force."


def check_same_area(old: Roads, new: Roads, store: Store, radius_m: float, now_s: float) -> None:
    records = (store.page(kind, "", _SAMPLE_SIZE, now_s) for kind in (Order.KIND, Trip.KIND))
    journeys = [_ends(item_of(record)) for page in records for record in page]
    on_old, on_new = (
        sum(_lies_on(roads, ends, radius_m) for ends in journeys) for roads in (old, new)
    )
    if on_new > on_old:
        return
    if not (_reaches(old, new, radius_m) or _reaches(new, old, radius_m)):
        why = f"{new.manifest.source} shares no road with the map in use, {old.manifest.source}."
        raise InvalidInput("OTHER_AREA", f"{why} {_FORCE}")
    if on_old >= _TELLING_ITEMS and on_new < on_old / 2:
        raise InvalidInput(
            "OTHER_AREA",
            f"of {len(journeys):,} stored orders and trips that were checked, {on_old:,} lie on "
            f"the map in use, but only {on_new:,} on {new.manifest.source}. {_FORCE}",
        )


def _ends(item: Order | Trip) -> list[Place]:
    ends = (
        (item.pickup, item.dropoff) if isinstance(item, Order) else (item.origin, item.destination)
    )
    return [place for place in ends if place is not None]


def _lies_on(roads: Roads, places: Sequence[Place], radius_m: float) -> bool:
    return all(roads.map.snap(place.lat, place.lng, None, radius_m) for place in places)


def _reaches(roads: Roads, other: Roads, radius_m: float) -> bool:
    """Says whether any of an even sample of one map's street points lies on the other map."""
    points = roads.streets.lat_lng
    sample = points[:: max(len(points) // _SAMPLE_SIZE, 1)].tolist()
    return any(other.map.snap(lat, lng, None, radius_m) for lat, lng in sample)
