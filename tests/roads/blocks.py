"""A block whose direct road takes the tags under test. An edge is 100 m and 10 s."""

from tests.towns import draw

BLOCK = """
    a--b--c--d--e
       |     |
       f-----g
"""
# From a to e along the top, or round by f and g.
DIRECT_M, ROUND_M = 400, 600


def block(way=None, node=None):
    """The way bcd and the node c have the tags. The way round is slow, so it is a last resort."""
    ways = {"ab": {}, "bcd": way or {}, "de": {}, "bfgd": {"maxspeed": "5"}}
    return draw(BLOCK, ways=ways, nodes={"c": node or {}})


def passes(town):
    """Tells whether the direct road is used eastwards, and westwards."""
    distances_m = [round(town.route(*ends).distance_m) for ends in ("ae", "ea")]
    assert {*distances_m} <= {DIRECT_M, ROUND_M}
    return tuple(distance_m == DIRECT_M for distance_m in distances_m)


BOTH, FORWARD, BACKWARD, NEITHER = (True, True), (True, False), (False, True), (False, False)
