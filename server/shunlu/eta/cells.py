"""The H3 cells under which places are remembered."""

from functools import lru_cache

from h3.api.basic_int import cell_to_parent, latlng_to_cell

from shunlu.geo import Place

# About 5, 0.7 and 0.1 km².
AREA, NEIGHBOURHOOD, BLOCK = 7, 8, 9


@lru_cache(20_000)  # Merchants stay where they are.
def pickup_cells(lat: float, lng: float) -> tuple[str, str]:
    """Its area and its block."""
    block = latlng_to_cell(lat, lng, BLOCK)
    return str(cell_to_parent(block, AREA)), str(block)


def dropoff_cells(lat: float, lng: float) -> tuple[int, int]:
    """Its area and its neighbourhood."""
    neighbourhood = latlng_to_cell(lat, lng, NEIGHBOURHOOD)
    return cell_to_parent(neighbourhood, AREA), neighbourhood


def area_of(place: Place | None) -> str:
    return pickup_cells(place.lat, place.lng)[0] if place else ""
