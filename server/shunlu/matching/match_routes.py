"""Traces the drive of a listed match, and compares it with the driver's own route."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shunlu.geo import Line, compress_line
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.result import Ranking
from shunlu_kernels.earth import to_space
from shunlu_kernels.route_overlap import route_overlap


class MatchRoute(NamedTuple):
    line: Line = ()
    route_overlap: float | None = None


def route_of(matcher: Matcher, ranking: Ranking, place: int) -> MatchRoute:
    """Routes the match at that place of the list, on the weights on which it was found."""
    if not isinstance(matcher.cost_model, RoadCosts):
        return MatchRoute()
    map, places, has_destination = ranking.shortlist.plan(ranking.rows["place"][place])
    roads = matcher.cost_model.roads.on(map, live_factor=0)
    shapes = [roads.shape(start, end) for start, end in pairwise(places)]
    # Leg by leg, so that the line passes through every stop.
    legs = (compress_line(shape, matcher.settings.route_tolerance_m) for shape in shapes)
    line = (places[0].lat_lng, *(point for leg in legs for point in leg[1:]))
    # After a closure, the only way on may be to turn round at a stop.
    if not (has_destination and map.cost(places[0], places[-1]).reachable):
        return MatchRoute(line)
    own = roads.shape(places[0], places[-1])
    return MatchRoute(line, route_overlap(to_space(own), to_space(np.concatenate(shapes))))
