"""Turns the reasons why a pair is infeasible into messages."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from shunlu import _native
from shunlu.errors import InvalidInput, ShunluError
from shunlu.matching.checks import iso

_SECONDS = "{figure:.0f} s; the limit is {limit:.0f} s."
_LATE = "at {figure_time}, {over:.0f} s after the limit of {limit_time}."
_MESSAGES = {
    "CAR_SILENT": f"The car has not been heard from for {_SECONDS}",
    "ALREADY_BOOKED": "The trip already holds {order}.",
    "TOO_MANY_STOPS": "The trip would have {figure:.0f} stops; the limit is {limit:.0f}.",
    "RIDE_OUT_OF_BAND": "The ride is {figure:.0f} m; this scene takes {bound} {limit:.0f} m.",
    "NO_ROUTE": "No road joins the trip and {order}.",
    "STOP_NOT_OFFERED": "The pickup or drop-off point is not offered for {order} on this trip.",
    "DETOUR_TOO_LONG": f"Riders add driving of {_SECONDS}",
    "PICKUP_TOO_FAR": f"The drive to the pickup takes {_SECONDS}",
    "WAIT_TOO_LONG": f"The car waits for {_SECONDS}",
    "PICKUP_TOO_LATE": f"The pickup of {{order}} is {_LATE}",
    "PROMISE_BROKEN": f"The pickup of {{order}} is too long after the promised time: {_LATE}",
    "ARRIVAL_TOO_LATE": f"{{arrival}} is {_LATE}",
    "RIDE_TOO_LONG": f"The time on board for {{order}} is {_SECONDS}",
    "NO_SEAT": "Riders need {figure:.0f} seats at once; the car has {limit:.0f}.",
    "SAME_PERSON": "{subject} and {other} are one person.",
    "BLOCKED": "{subject} has blocked {other}.",
    "MISSING_TAG": "{subject} requires {tag!r}, which {other} does not offer.",
    "WILL_NOT_SHARE": "{subject} rides alone, but shares the car with {other}.",
}
# Stands for the id of an order that is only being checked, and has none.
NEW_ORDER = "(new)"


@dataclass(frozen=True, slots=True)
class Obstacle:
    reason: str
    message: str
    figure: float | None = None
    limit: float | None = None
    order_id: str = ""


class Refused(ShunluError):
    """Says that the stored state forbids a valid request.

    Callers get obstacles, not an error status.
    """

    def __init__(self, obstacles: list[Obstacle]) -> None:
        super().__init__(obstacles[0].reason, obstacles[0].message)
        self.obstacles = obstacles

    @classmethod
    def because(cls, reason: str, message: str, order_id: str = "") -> "Refused":
        return cls([Obstacle(reason, message, order_id=order_id)])


def in_words(obstacles: Iterable[_native.Obstacle]) -> list[Obstacle]:
    return [_in_words(obstacle) for obstacle in obstacles]


def off_road(error: InvalidInput | None) -> list[Obstacle]:
    """Returns an obstacle if the trip's GPS fix was off the map, and otherwise none."""
    if error is None:
        return []
    return [Obstacle("OFF_ROAD", f"{error} The plan starts where the car was last known to be.")]


def _in_words(found: _native.Obstacle) -> Obstacle:
    if found.reason == "CAR_SILENT" and found.figure == math.inf:
        return Obstacle(found.reason, "No fix of the car has been on the map.")
    if found.reason == "NO_ROUTE" and not found.order_id:
        return Obstacle(found.reason, "A closed road cuts the car off from the rest of its trip.")
    template = _MESSAGES[found.reason]
    is_late = template.endswith(_LATE)
    message = template.format(
        order=f"order {found.order_id}",
        arrival=f"the drop-off of order {found.order_id}"
        if found.order_id
        else "the driver's arrival",
        subject=_who(found.order_id),
        other=_who(found.other_order_id),
        tag=found.tag,
        figure=found.figure,
        limit=found.limit,
        bound="at most" if found.figure > found.limit else "at least",
        over=found.figure - found.limit,
        figure_time=is_late and iso(found.figure),
        limit_time=is_late and iso(found.limit),
    )
    figure, limit = (found.figure, found.limit) if "{figure" in template else (None, None)
    return Obstacle(found.reason, message[0].upper() + message[1:], figure, limit, found.order_id)


def _who(order_id: str) -> str:
    return f"the rider of order {order_id}" if order_id else "the driver"
