"""Tags of ways for walkers, and short forms of the walking network's queries."""

from shunlu import _native
from shunlu._native import SnapTo
from tests.towns import METRES_A_DEGREE_EAST, METRES_A_DEGREE_NORTH

FOOTWAY = {"highway": "footway"}
PRIVATE_PATH = FOOTWAY | {"access": "private"}
MOTORWAY = {"highway": "motorway", "oneway": "no"}


def walk_to_m(roads, door, point, within_m):
    return _native.walk_m(roads.map, (door.lat, door.lng), point, within_m, 200)


def walk_m(town, door, stop, within_m=2000):
    """Returns the walk between two names or places, which is the same from either end."""
    door, stop = (town.at(each) if isinstance(each, str) else each for each in (door, stop))
    point = town.roads.snap(stop, "stop", 1, SnapTo.ANY_ROAD)
    found, lat_lng = walk_to_m(town.roads, door, point, within_m), (door.lat, door.lng)
    assert _native.walk_m(town.roads.map, lat_lng, point, within_m, 200, from_stop=True) == found
    return found


def meeting_points(town, door, max_walk_m, spacing_m=0):
    """Returns each point's walk, by its whole metres east and north of the door."""
    door = town.at(door)
    far_away = (door.lat, door.lng + 0.1)
    found = _native.meeting_points(
        town.roads.map, (door.lat, door.lng), far_away, max_walk_m, 200, spacing_m
    )
    return {
        (
            round((lng - door.lng) * METRES_A_DEGREE_EAST),
            round((lat - door.lat) * METRES_A_DEGREE_NORTH),
        ): round(walk_m)
        for lat, lng, walk_m in found.points
    }
