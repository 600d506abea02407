"""Builds the routing index, the `map.*` arrays, from the streets and their traffic."""

from typing import Any

from numpy.typing import NDArray

from shunlu import _native
from shunlu.roads.streets import Streets
from shunlu.roads.traffic import RoadTraffic


def indexed_arrays(streets: Streets, traffic: RoadTraffic) -> dict[str, NDArray[Any]]:
    """Returns all the arrays of a roads folder."""
    index = _native.build_map(
        shape_starts=streets.shape_starts,
        lat_lng=streets.lat_lng,
        may_stop=streets.may_stop,
        start_junction=streets.start_junction,
        speed_kmh=traffic.speed_kmh,
        end_delay_s=streets.end_delay_s,
        ends_only=streets.ends_only,
        turn_factor=traffic.turn_factor,
        forbidden_starts=streets.forbidden_starts,
        forbidden=streets.forbidden,
    )
    parts = {"streets": vars(streets), "map": index, "traffic": vars(traffic)}
    return {f"{part}.{name}": a for part, arrays in parts.items() for name, a in arrays.items()}
