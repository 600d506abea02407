"""The H3 cells by which profiles and real-time features are grouped."""

from functools import lru_cache

from h3.api.basic_int import cell_to_parent, latlng_to_cell

from shunlu.geo import Place

# These H3 resolutions have cells of about 5, 0.7 and 0.1 km².
AREA, NEIGHBOURHOOD, BLOCK = 7, 8, 9


@lru_cache(20_000)  # Merchants stay where they are.
def pickup_cells(lat: float, lng: float) -> tuple[str, str]:
    """Returns the cells of the pickup's area and block."""
    block = latlng_to_cell(lat, lng, BLOCK)
    return str(cell_to_parent(block, AREA)), str(block)


def neighbourhood_of(place: Place) -> int:
    cell: int = latlng_to_cell(place.lat, place.lng, NEIGHBOURHOOD)
    return cell


def area_around(neighbourhood: int) -> int:
    cell: int = cell_to_parent(neighbourhood, AREA)
    return cell


def area_of(place: Place | None) -> str:
    return pickup_cells(place.lat, place.lng)[0] if place else ""
