"""A moving car may already have passed a turn that its last fix puts just ahead of it."""

from itertools import pairwise

from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, along, distance_m
from shunlu.matching.items import Track, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.obstacles import Refused
from shunlu.matching.plans import TripPlan
from shunlu_kernels.earth import Floats

# Three standard deviations of GPS noise, and the time that a slow car takes for them.
_LOOKAHEAD_M, _LOOKAHEAD_S = 30, 10


def check_missed_turn(matcher: Matcher, before: Trip, plan: TripPlan, now_s: float) -> None:
    """Refuses a new plan that breaks a limit if the car keeps to its old route a little longer."""
    cost_model, progress = matcher.cost_model, before.progress
    if not (progress and (track := progress.track)):
        return
    if track.at_stop_since_s is not None:
        return
    ((day, roads),) = cost_model.weighted(matcher.snapped(before, now_s).days, now_s)
    if not roads or day.cut_off or len(places := day.places) < 2:
        return
    if not (ahead := _further_along(roads.shape(*places[:2]), track)):
        return
    later = replace(progress, track=ahead, time_s=plan.departure_s + _LOOKAHEAD_S)
    missed = replace(plan.trip, progress=later)
    missed_plan = attempt(matcher.plan_stored, missed, now_s)
    if isinstance(missed_plan, InvalidInput):
        return
    known = {(each.reason, each.order_id) for each in plan.obstacles}
    for obstacle in missed_plan.obstacles:
        if (obstacle.reason, obstacle.order_id) not in known:
            message = f"The car must turn within {_LOOKAHEAD_M} m. If not: {obstacle.message}"
            raise Refused.because("TURN_TOO_SOON", message, obstacle.order_id)


def _further_along(shape: Floats, track: Track) -> Track | None:
    """Returns a place a little further along the route, or None if the route ends sooner."""
    left_m: float = _LOOKAHEAD_M
    for a, b in pairwise(Place(*point) for point in shape.tolist()):
        if (step_m := distance_m(a, b)) > left_m:
            at = along(a, b, left_m / step_m)
            return replace(track, lat=at.lat, lng=at.lng, heading_deg=at.heading_deg)
        left_m -= step_m
    return None
