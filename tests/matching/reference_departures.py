"""Finds by trial the departures at which a limit begins or ceases to hold."""

import math
from itertools import pairwise

from tests.matching.reference_hours import steps_between

# A limit that is met exactly holds, though Unix seconds in a float are rounded.
ROUNDING_S = 1e-5
SEARCHED_TO_S = 1e-6
TRIED_EVERY_S = 60
LAST_OF_AN_HOUR_S = 1e-3


def furthest(good_s, towards_s, holds):
    """Finds by bisection how far from `good_s` a condition still holds."""
    if holds(towards_s):
        return towards_s
    while abs(towards_s - good_s) > SEARCHED_TO_S:
        middle_s = (good_s + towards_s) / 2
        good_s, towards_s = (middle_s, towards_s) if holds(middle_s) else (good_s, middle_s)
    return good_s


def turning_points(first_s, last_s, excesses_s):
    """Lists in order the departures at which a limit may begin or cease to hold, by trial."""
    steps_s = steps_between(first_s, last_s)
    tried_s = {first_s, last_s, *range(math.ceil(first_s), math.ceil(last_s), TRIED_EVERY_S)}
    tried_s |= {*steps_s, *(max(step_s - LAST_OF_AN_HOUR_S, first_s) for step_s in steps_s)}
    at = {s: excesses_s(s) for s in tried_s}
    # Between two near misses, a limit may hold for a few seconds only.
    gaps = list(pairwise(sorted(at)))
    for a_s, b_s in gaps:
        misses_s = max(at[a_s]), max(at[b_s])
        if min(misses_s) > ROUNDING_S and max(sum(misses_s), 1) < b_s - a_s:
            middle_s = (a_s + b_s) / 2
            at[middle_s] = excesses_s(middle_s)
            gaps += [(a_s, middle_s), (middle_s, b_s)]
    holds = {s: [excess_s <= ROUNDING_S for excess_s in each] for s, each in at.items()}
    found_s = set(at)
    for a_s, b_s in pairwise(sorted(at)):
        for i, (at_a, at_b) in enumerate(zip(holds[a_s], holds[b_s], strict=True)):
            if at_a != at_b and b_s - a_s > 2 * LAST_OF_AN_HOUR_S:
                ends_s = (a_s, b_s) if at_a else (b_s, a_s)
                found_s.add(furthest(*ends_s, lambda s, i=i: excesses_s(s)[i] <= SEARCHED_TO_S))
    return sorted(found_s)
