"""Quotes. A slot's dictionary, and whether the budget lets it run, are fixed as the slot begins."""

from contextlib import suppress
from typing import NamedTuple

from shunlu.errors import Exhausted, Unsupported
from shunlu.geo import Place
from shunlu.incentives.subsidy.decisions import Decision, Decisions
from shunlu.incentives.subsidy.dictionary import KIND, Dictionary, SlotTable, Subsidy
from shunlu.incentives.subsidy.ledger import Ledger, Spend
from shunlu.incentives.subsidy.unreported import QuotedCosts, unreported
from shunlu.platform import Domain, Platform
from shunlu.store.records import DISK_FULL
from shunlu.units import DAY_S

NO_PLAN = "no subsidy dictionary is promoted. Run `shunlu subsidy plan` with --promote."
# A caller's clock may be a little ahead of ours.
_CLOCK_SLACK_S = 5


class Quote(NamedTuple):
    amount: float
    reason: str
    """It says why the amount is zero, unless the plan simply gives that class nothing."""
    decision: Decision
    is_provisional: bool
    """The decision is not stored: its slot has not begun, or the store is full."""


class BudgetStatus(NamedTuple):
    dictionary: Dictionary
    spend: Spend
    unreported: float
    decision: Decision | None
    """This is the decision for the running slot."""


class Subsidies(Domain):
    def __init__(self, platform: Platform, now_s: float) -> None:
        self._models = platform.models
        self.ledger = Ledger(platform.store)
        self.quoted = QuotedCosts(platform.store)
        self._decisions = Decisions(platform.store)
        self._purged_s = now_s
        self.catch_up(now_s)

    def catch_up(self, now_s: float) -> None:
        self.ledger.catch_up(now_s)
        self.quoted.catch_up(now_s)
        self._decisions.catch_up(now_s)

    def promoted(self) -> Dictionary | None:
        return self._models().find(KIND, Dictionary)

    def quote(self, origin: Place, destination: Place, time_s: float, now_s: float) -> Quote:
        try:
            decision, table, is_provisional = self._settle(time_s, now_s)
        except Exhausted as error:
            if error.reason != DISK_FULL:
                raise
            # Money is promised only from a decision that every process and restart will see.
            return Quote(0.0, DISK_FULL, _no_subsidy(time_s), is_provisional=True)
        subsidy = table.subsidy(origin, destination) if table else None
        if subsidy:
            reason = "CONTROL_GROUP" if subsidy.is_control else ""
            if subsidy.expected_cost and not is_provisional:
                self.quoted.add(decision.start_s, time_s, subsidy.expected_cost)
        elif decision.dictionary:
            reason = "BUDGET_STOP" if decision.is_stopped else "OUTSIDE_AREA"
        elif dictionary := self.promoted():
            is_covered = dictionary.terms.slots.covers(time_s)
            reason = "NOT_YET_IN_EFFECT" if is_covered else "OUTSIDE_DATES"
        else:
            reason = "NO_DICTIONARY"
        return Quote((subsidy or Subsidy()).amount, reason, decision, is_provisional)

    def budget_status(self, now_s: float) -> BudgetStatus:
        if not (dictionary := self.promoted()):
            raise Unsupported("NO_DICTIONARY", NO_PLAN)
        spend = self.ledger.spend(dictionary.terms.slots)
        return BudgetStatus(dictionary, spend, self.unreported(dictionary), self._decided(now_s))

    def maintain(self, now_s: float) -> None:
        """Decides a slot that has begun, if no query has yet."""
        if now_s > self._purged_s + DAY_S:
            self.ledger.purge(now_s)
            self.quoted.purge(now_s)
            self._decisions.purge(now_s)
            self._purged_s = now_s
        if self.promoted() and not self._decided(now_s):
            decision, table = self._propose(now_s, now_s)
            if decision.dictionary:
                # A full store must not stop a start. The next call tries again.
                with suppress(Exhausted):
                    self._decisions.add(decision, table, now_s)
        if self.quoted.is_due(now_s):
            self.flush(now_s)

    def flush(self, now_s: float) -> None:
        with suppress(Exhausted):
            self.quoted.flush(now_s)

    def warm_up(self, now_s: float) -> None:
        self.maintain(now_s)
        if self._decided(now_s):
            self.quote(Place(1, 1), Place(1, 1), now_s, now_s)

    def unreported(self, dictionary: Dictionary) -> float:
        terms, quoted = dictionary.terms, self.quoted
        by_slot = quoted.by_slot(terms.slots), self.ledger.by_slot(terms.slots)
        return unreported(terms, *by_slot, quoted.complete_until_s)

    def _settle(self, time_s: float, now_s: float) -> tuple[Decision, SlotTable | None, bool]:
        while not (decision := self._decided(time_s)):
            proposed, table = self._propose(time_s, now_s)
            is_ahead = proposed.start_s > now_s + _CLOCK_SLACK_S
            # No slot that is still running can reach back so far.
            is_long_past = not proposed.dictionary and time_s < now_s - DAY_S
            if (is_ahead or is_long_past) and not self._decided(time_s):
                return proposed, table, is_ahead
            self._decisions.add(proposed, table, now_s)
        has_table = decision.dictionary and not decision.is_stopped
        return decision, self._decisions.table(decision) if has_table else None, False

    def _decided(self, time_s: float) -> Decision | None:
        return self._decisions.within(time_s, int(time_s) + 1)

    def _propose(self, time_s: float, now_s: float) -> tuple[Decision, SlotTable | None]:
        """A dictionary serves only whole slots, and so none that already has a decision."""
        self.catch_up(now_s)
        dictionary = self.promoted()
        if dictionary and (slots := dictionary.terms.slots).covers(time_s):
            slot = slots.index(time_s)
            start_s, end_s = slots.start_of(slot), slots.start_of(slot + 1)
            if not self._decisions.within(start_s, end_s):
                reserve = float(dictionary.reserves[slot])
                left = self.ledger.spend(slots).left_of(dictionary.terms.budget)
                is_stopped = left - self.unreported(dictionary) < reserve
                decision = Decision(start_s, end_s, dictionary.name, reserve, is_stopped)
                return decision, None if is_stopped else dictionary.table(slot)
        return _no_subsidy(time_s), None


def _no_subsidy(time_s: float) -> Decision:
    minute_s = int(time_s // 60) * 60
    return Decision(minute_s, minute_s + 60)
