"""Assigns stored orders to stored trips, and books the result."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from shunlu.errors import ShunluError
from shunlu.limits import check_id
from shunlu.matching.assignment.problem import AssignOptions, Proposal, Solution, TripDay
from shunlu.matching.assignment.recheck import Assigned, recheck
from shunlu.matching.assignment.solver import solve
from shunlu.matching.book import Book
from shunlu.matching.booking import is_day_taken, store_booking
from shunlu.matching.days import AnyItem, day_ids, on_date, runs_around, split_day_id
from shunlu.matching.items import Order, Trip
from shunlu.matching.obstacles import Obstacle, Refused
from shunlu.matching.records import ORDERS
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.matching.transaction import BookTransaction
from shunlu.matching.view import View
from shunlu.roads.live import no_map
from shunlu.stopwatch import Stopwatch

# So many trips share a commit. More would keep other writers, and the GIL, waiting for longer.
_TRIPS_A_COMMIT = 16
_READ_AT_ONCE = 500


@dataclass(frozen=True)
class Proposed:
    """A solution, with what its orders were when the search ended."""

    solution: Solution
    orders: Mapping[str, Order | Obstacle]
    """By the id in its offer, each is as it was posted, or says why it is skipped."""
    missing_trip_ids: list[str]


def propose(
    book: Book,
    trip_ids: Sequence[str] | None,
    options: AssignOptions,
    now_s: float,
    stopwatch: Stopwatch,
) -> Proposed:
    """None stands for all the trips."""
    view = book.view
    if view.cost_model.map is None:
        raise no_map()
    sequence = view.sequence
    for field, ids in (("trip_ids", trip_ids), ("order_ids", options.order_ids)):
        for i, id in enumerate(ids or ()):
            check_id(id, f"{field}[{i}]")
    missing_ids = list[str]()
    if trip_ids is None:
        days: Iterable[TripDay] = (
            d for id in list(view.trips) for d in _open_days(view, id, now_s)
        )
    else:
        by_id = {id: _named_days(view, id, now_s) for id in trip_ids}
        missing_ids = [id for id, named in by_id.items() if not named]
        days = {id: day for named in by_id.values() for id, day in named.items()}.values()
    solution = solve(view.matcher, days, options, now_s, stopwatch)
    offered = [offer.order_id for each in solution.proposals for offer in each.offers]
    return Proposed(solution, dict(_posted(book, offered, sequence, now_s)), missing_ids)


def plan(book: Book, proposed: Proposed, now_s: float) -> list[Assigned]:
    """Plans each trip as it was when the search began, and writes nothing."""
    view = book.view
    orders = {id: _on_day(id, each) for id, each in proposed.orders.items()}
    return [
        recheck(view.matcher, each, _on_its_day(view, each, each.day.trip), orders, now_s)
        for each in proposed.solution.proposals
    ]


def commit(book: Book, proposed: Proposed, clock: Callable[[], float]) -> list[Assigned]:
    """Books each trip's new riders in one transaction, which checks them again."""
    proposals, decide = proposed.solution.proposals, partial(_book, proposed)
    outcomes: list[Assigned | ShunluError] = []
    for first in range(0, len(proposals), _TRIPS_A_COMMIT):
        part = proposals[first : first + _TRIPS_A_COMMIT]
        try:
            outcomes += book.transact_each(Trip.KIND, part, _trip_id, decide, clock())
        except ShunluError as error:
            if not outcomes:
                raise
            # The caller must hear of those that are booked.
            outcomes += [error] * (len(proposals) - first)
            break
    return [
        each
        if isinstance(each, Assigned)
        else Assigned.failed(proposal, _on_its_day(book.view, proposal, proposal.day.trip).id, each)
        for proposal, each in zip(proposals, outcomes, strict=True)
    ]


def _named_days(view: View, id: str, now_s: float) -> dict[str, TripDay]:
    """Returns open days by their ids. A regular trip's id names its booked days too."""
    stored = view.live_trip(id, now_s)
    ids = (
        [id, *day_ids(stored.trip, view.settings.days_ahead, now_s)]
        if stored
        else [split_day_id(id)[0]]
    )
    days = {
        view.matcher.on_day(day.trip, day.day.earliest_s).id: day
        for each in ids
        for day in _open_days(view, each, now_s)
    }
    return days if stored else {id: days[id]} if id in days else {}


def _open_days(view: View, id: str, now_s: float) -> Iterator[TripDay]:
    stored = view.live_trip(id, now_s)
    if not (stored and (snapped := stored.snapped)):
        return
    for day in snapped.days:
        if not day.is_open(now_s):
            continue
        trip = stored.trip
        is_its_own = trip.recurrence and view.live_trip(
            view.matcher.on_day(trip, day.earliest_s).id, now_s
        )
        if not is_its_own:
            yield TripDay(trip, snapped, day)


def _posted(
    book: Book, ids: list[str], sequence: int, now_s: float
) -> Iterator[tuple[str, Order | Obstacle]]:
    """Reads the offered orders. One that is newer than that position in the feed has changed."""
    for first in range(0, len(ids), _READ_AT_ONCE):
        part = ids[first : first + _READ_AT_ONCE]
        regular_ids = [split_day_id(id)[0] for id in part]
        records = book.store.read(Order.KIND, list({*part, *regular_ids}), now_s)
        for id, regular_id in zip(part, regular_ids, strict=True):
            record = records.get(id) or records.get(regular_id)
            if not (record and record.is_live(now_s)):
                yield id, _taken(id)
            else:
                yield id, _changed(id) if record.sequence > sequence else ORDERS.decode(record)


def _book(proposed: Proposed, proposal: Proposal, book: BookTransaction) -> Assigned:
    view, before = book.view, proposal.day.trip
    trip = book.trip(before.id)
    if not trip or _has_trip_changed(proposal, trip, book):
        raise Refused.because("TRIP_CHANGED", "The trip changed while the orders were assigned.")
    posted = {
        offer.order_id: _still_posted(offer.order_id, proposed.orders[offer.order_id], book)
        for offer in proposal.offers
    }
    orders = {id: _on_day(id, each) for id, each in posted.items()}
    assigned = recheck(
        view.matcher, proposal, _on_its_day(view, proposal, trip), orders, book.now_s
    )
    if not assigned.plan:
        return assigned
    served = [each for id in assigned.order_ids if isinstance(each := posted[id], Order)]
    booked = store_booking(trip, assigned.plan.trip, served, book)
    booked_plan = dataclasses.replace(assigned.plan, trip=booked)
    return dataclasses.replace(assigned, plan=booked_plan, is_booked=True)


def _has_trip_changed(proposal: Proposal, trip: Trip, book: BookTransaction) -> bool:
    """A car that has only moved has not changed, but its plan is checked from where it is."""
    before = proposal.day.trip
    if not (trip.recurrence and before.recurrence):
        return replace(trip, progress=None) != replace(before, progress=None)
    day_id = _on_its_day(book.view, proposal, trip).id
    is_open = runs_around(trip.recurrence, proposal.day.day.earliest_s) and not book.trip(day_id)
    return not (is_open and _is_same_route(trip, before))


def _still_posted(id: str, before: Order | Obstacle, book: BookTransaction) -> Order | Obstacle:
    if isinstance(before, Obstacle):
        return before
    record = book.get(Order.KIND, before.id)
    if record and record.payload and not record.is_live(book.now_s):
        return Obstacle("WINDOW_PASSED", f"Order {id} has expired.", order_id=id)
    if not (record and record.payload) or book.holders(id):
        return _taken(id)
    order = ORDERS.decode(record)
    if not (order.recurrence and before.recurrence):
        return order if order == before else _changed(id)
    if not _is_same_route(order, before):
        return _changed(id)
    return _taken(id) if is_day_taken(order, _day_of(id, order), book) else order


def _is_same_route(a: AnyItem, b: AnyItem) -> bool:
    """Booking another day of a regular route raises its version, and is no change to this day."""

    def without_days(item: AnyItem) -> AnyItem:
        assert item.recurrence
        return replace(item, version=0, recurrence=replace(item.recurrence, except_dates=()))

    return without_days(a) == without_days(b)


def _trip_id(proposal: Proposal) -> str:
    return proposal.day.trip.id


def _on_its_day(view: View, proposal: Proposal, trip: Trip) -> Trip:
    return view.matcher.on_day(trip, proposal.day.day.earliest_s)


def _on_day(id: str, posted: Order | Obstacle) -> Order | Obstacle:
    return _day_of(id, posted) if isinstance(posted, Order) and posted.recurrence else posted


def _day_of(id: str, regular: Order) -> Order:
    _, day = split_day_id(id)
    assert day
    return on_date(regular, day, ORDER_WINDOW_S)


def _taken(id: str) -> Obstacle:
    return Obstacle("ORDER_TAKEN", f"Order {id} is no longer open.", order_id=id)


def _changed(id: str) -> Obstacle:
    return Obstacle("ORDER_CHANGED", f"Order {id} changed while it was assigned.", order_id=id)
