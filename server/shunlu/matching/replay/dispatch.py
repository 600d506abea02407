"""Plays a history under one policy, through the calls that a dispatch backend would make."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from shunlu._native import SortBy
from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.matching.assignment import stored
from shunlu.matching.assignment.problem import MAX_TIME_LIMIT_S, AssignOptions
from shunlu.matching.book import Book
from shunlu.matching.booking import BookingRequest, book_order
from shunlu.matching.items import Order, Trip
from shunlu.matching.plans import TripPlan
from shunlu.matching.ranking.options import SearchOptions
from shunlu.matching.replay.fleet import Fleet
from shunlu.matching.replay.history import History, Policy, Posting
from shunlu.stopwatch import Stopwatch

FIX_EVERY_S = 30
# A match rests on an older fix, so its booking may be refused. Then the next is tried.
_MATCHES_TRIED = 3
_BY_DETOUR = SearchOptions(sort_by=SortBy.DETOUR)
# Counting steps, and not seconds, makes a replay repeatable. Few pairs fit in a live batch, so
# more steps gain nothing.
_STEPS_AN_ORDER = 3


@dataclass(frozen=True)
class Played:
    fleet: Fleet
    trip_ids: dict[str, str]
    """This maps each booked order's id to its trip's."""
    refused_count: int


def play(
    book: Book,
    history: History,
    policy: Policy,
    seed: int,
    advance: Callable[[], None],
) -> Played:
    """The book is empty. `advance` is called for each posting."""
    dispatcher = _Dispatcher(book, policy, seed)
    postings: Iterator[Posting[Any]] = heapq.merge(
        history.trips, history.orders, key=lambda each: each.time_s
    )
    due = next(postings, None)
    period_s = policy.batch_s or FIX_EVERY_S
    fix_s = assign_s = -math.inf
    while due or not dispatcher.fleet.is_idle:
        if due and dispatcher.fleet.is_idle:
            # Nothing can happen before the next posting.
            fix_s = max(fix_s, _next_multiple(due.time_s, FIX_EVERY_S))
            assign_s = max(assign_s, _next_multiple(due.time_s, period_s))
        now_s = min(fix_s, assign_s)
        while due and due.time_s <= now_s:
            dispatcher.post(due.item, due.time_s)
            advance()
            due = next(postings, None)
        dispatcher.fleet.report_all(now_s)
        if now_s == fix_s:
            book.maintain(now_s)
            fix_s += FIX_EVERY_S
        if now_s == assign_s:
            dispatcher.assign(now_s)
            assign_s += period_s
    return Played(dispatcher.fleet, dispatcher.trip_ids, dispatcher.refused_count)


def _next_multiple(time_s: float, period_s: float) -> float:
    return time_s + -time_s % period_s


class _Dispatcher:
    def __init__(self, book: Book, policy: Policy, seed: int) -> None:
        self.fleet = Fleet(book)
        self.trip_ids: dict[str, str] = {}
        self.refused_count = 0
        self._book = book
        self._policy = policy
        self._seed = seed
        self._trip_states: dict[str, tuple[int, bool]] = {}

    def post(self, item: Order | Trip, now_s: float) -> None:
        """An item that is posted after its window has passed is refused, and stays unserved."""
        item = self._policy.applied_to(item) if isinstance(item, Order) else item
        (outcome,) = self._book.upsert(item.KIND, [item], now_s)
        if isinstance(outcome, InvalidInput) and outcome.reason == "WINDOW_PASSED":
            self.refused_count += 1
            return
        if isinstance(outcome, ShunluError):
            raise outcome
        if isinstance(item, Trip):
            self.fleet.add(item, now_s)
        elif not self._policy.batch_s:
            self._offer_order(item, now_s)

    def assign(self, now_s: float) -> None:
        """With no batches, this tries each waiting order again, in turn."""
        if not (waiting := self._book.open_count(Order.KIND)):
            return
        trip_ids = None if self._policy.batch_s else self._changed_trip_ids()
        steps = _STEPS_AN_ORDER * waiting if self._policy.batch_s else 0
        options = AssignOptions(time_limit_s=MAX_TIME_LIMIT_S, steps=steps, seed=self._seed)
        proposed = stored.propose(self._book, trip_ids, options, now_s, Stopwatch())
        for each in stored.commit(self._book, proposed, lambda: now_s):
            if each.plan:
                self._follow(each.plan, each.order_ids, now_s)

    def _changed_trip_ids(self) -> list[str]:
        """Returns the trips that are new, have other stops or have set off since the last call.
        The others have already refused each order that waits.
        """
        trips, before = self._book.view.trips.items(), self._trip_states
        self._trip_states = {id: (each.record.sequence, bool(each.moving)) for id, each in trips}
        return [id for id, state in self._trip_states.items() if before.get(id) != state]

    def _offer_order(self, order: Order, now_s: float) -> None:
        search = self._book.matcher.match_trips
        ranking = attempt(search, order, _MATCHES_TRIED, now_s, Stopwatch(), _BY_DETOUR)
        for trip_id in () if isinstance(ranking, InvalidInput) else ranking.ids:
            if self._try_booking(trip_id, order.id, now_s):
                return

    def _try_booking(self, trip_id: str, order_id: str, now_s: float) -> bool:
        self.fleet.report([trip_id], now_s)
        plan = book_order(self._book, BookingRequest(trip_id, order_id), now_s)
        if isinstance(plan, TripPlan):
            self._follow(plan, [order_id], now_s)
        return isinstance(plan, TripPlan)

    def _follow(self, plan: TripPlan, order_ids: list[str], now_s: float) -> None:
        self.fleet.follow(plan, now_s)
        self.trip_ids |= dict.fromkeys(order_ids, plan.trip.id)
