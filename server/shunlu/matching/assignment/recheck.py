"""Turns a proposal into a plan, by inserting its orders into the trip as it now stands."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.matching.assignment.problem import Offer, Proposal
from shunlu.matching.items import Order, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.missed_turn import check_missed_turn
from shunlu.matching.obstacles import Obstacle, Refused, in_words
from shunlu.matching.order_stops import from_native
from shunlu.matching.plans import NewStop, TripPlan, with_rider, with_stops_placed
from shunlu.units import to_microsecond

# By the id in its offer: an order on its day, or why it is skipped.
Orders = Mapping[str, Order | Obstacle]


@dataclass(frozen=True)
class Assigned:
    """One trip's part of an assignment."""

    proposal: Proposal
    trip_id: str
    plan: TripPlan | None = None
    """It is None if every order was skipped."""
    riders: list[_native.NewRider] = field(default_factory=list)
    added_s: float = 0
    obstacles: list[Obstacle] = field(default_factory=list)
    is_booked: bool = False

    @classmethod
    def failed(cls, proposal: Proposal, trip_id: str, error: ShunluError) -> "Assigned":
        if isinstance(error, Refused):
            return cls(proposal, trip_id, obstacles=error.obstacles)
        return cls(proposal, trip_id, obstacles=[Obstacle(error.reason, str(error))])

    @property
    def order_ids(self) -> list[str]:
        return [rider.order_id for rider in self.riders]

    @property
    def skipped_order_ids(self) -> list[str]:
        served = self.order_ids
        return [each.order_id for each in self.proposal.offers if each.order_id not in served]


def recheck(
    matcher: Matcher, proposal: Proposal, trip: Trip, orders: Orders, now_s: float
) -> Assigned:
    """`trip` is on the proposal's day. An order that no longer fits is left out."""
    assigned = attempt(_recheck, matcher, proposal, trip, orders, now_s)
    if isinstance(assigned, InvalidInput):
        return Assigned.failed(proposal, trip.id, assigned)
    if not assigned.plan:
        return assigned
    try:
        check_missed_turn(matcher, trip, assigned.plan, now_s)
    except Refused as refused:
        # The turn leads to the first new stop. The other riders may do without it.
        stops = assigned.plan.trip.stops
        first = next(stop.order_id for stop in stops if stop.order_id in assigned.order_ids)
        rest = {each.order_id: orders[each.order_id] for each in proposal.offers}
        rest[first] = dataclasses.replace(refused.obstacles[0], order_id=first)
        return recheck(matcher, proposal, trip, rest, now_s)
    return assigned


def _recheck(
    matcher: Matcher, proposal: Proposal, trip: Trip, orders: Orders, now_s: float
) -> Assigned:
    settings = matcher.settings
    (day,) = matcher.cost_model.weighted(matcher.snapped(trip, now_s).still_open(now_s).days, now_s)
    offered, obstacles = list[tuple[Order, _native.Offer]](), list[Obstacle]()
    for offer in proposal.offers:
        outcome = _offered(matcher, offer, orders[offer.order_id], now_s)
        if isinstance(outcome, Obstacle):
            obstacles.append(outcome)
        else:
            offered.append(outcome)
    found = _native.recheck(
        trip=day.trip,
        offers=[offer for _, offer in offered],
        now_s=now_s,
        max_shift_s=settings.max_pickup_shift_s,
        snap_radius_m=settings.snap_radius_m,
    )

    planned, riders = with_stops_placed(trip, day), list[_native.NewRider]()
    for (order, _), rider in zip(offered, found.outcomes, strict=True):
        if isinstance(rider, list):
            obstacles += in_words(rider)
            continue
        points = (from_native(*point) for point in rider.points)
        stops = list(map(NewStop, rider.indices, points, rider.walks_m))
        promised_s = rider.promised_pickup_s and to_microsecond(rider.promised_pickup_s)
        planned = with_rider(planned, replace(order, promised_pickup_s=promised_s), stops, now_s)
        riders.append(rider)
    if not riders:
        return Assigned(proposal, trip.id, obstacles=obstacles)
    plan = matcher.plan_stored(planned, now_s)
    return Assigned(
        proposal, trip.id, _promised(plan, len(riders)), riders, found.added_s, obstacles
    )


def _offered(
    matcher: Matcher, offer: Offer, order: Order | Obstacle, now_s: float
) -> tuple[Order, _native.Offer] | Obstacle:
    if isinstance(order, Obstacle):
        return order
    try:
        (day,) = matcher.snapper.order(order, now_s).still_open(now_s).days
    except InvalidInput as error:
        return Obstacle(error.reason, str(error), order_id=order.id)
    return order, _native.Offer(day, offer.stops, offer.is_promised)


def _promised(plan: TripPlan, new_count: int) -> TripPlan:
    """Promises each new rider the pickup time of the finished plan."""
    before, new = plan.trip.booked[:-new_count], plan.trip.booked[-new_count:]
    riders = (
        replace(each, promised_pickup_s=to_microsecond(plan.pickup_s(each.id)))
        if each.promised_pickup_s is None
        else each
        for each in new
    )
    return dataclasses.replace(plan, trip=replace(plan.trip, booked=(*before, *riders)))
