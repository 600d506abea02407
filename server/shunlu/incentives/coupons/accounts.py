"""Each coupon campaign's account in the store: its grants, and what has been redeemed.

Every change is a compare-and-set of the account's one record. So a process that commits has seen
all earlier grants: no user is granted twice, and no two processes spend the same room in a budget.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from shunlu.incentives.coupons.dictionary import CouponDictionary
from shunlu.incentives.coupons.grants import GrantBatch, Grants
from shunlu.incentives.coupons.liability import Granted, Projection, still_to_come
from shunlu.incentives.subsidy.dictionary import KEPT_S
from shunlu.store.change_feed import Follower, until_unchanged
from shunlu.store.collection import Collection
from shunlu.store.records import Key, Record, Store
from shunlu.units import DAY_S

# An account takes redemptions for this long after its campaign's end.
LATE_S = 14 * DAY_S
# The latest grants are in the account's record, until they are enough for a page of their own.
_PAGE_BYTES = 2000
_LEAST_PIECE = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


class Account(msgspec.Struct, frozen=True):
    key: str
    name: str
    opened_s: float
    starts_s: float
    ends_s: float
    last_starts_s: float
    """This is the latest start among its versions, so each still fits after an early end."""
    granted: Granted = msgspec.field(default_factory=Granted)
    redemptions: int = 0
    redeemed_by_delay: dict[int, float] = {}
    """Amounts are summed by the seconds from the grant to the redemption's report."""
    latest: list[GrantBatch] = []

    @property
    def spent(self) -> float:
        return round(math.fsum(self.redeemed_by_delay.values()), 6)

    def dated(self, starts_s: float, ends_s: float) -> "Account":
        return replace(self, last_starts_s=max(self.last_starts_s, starts_s), ends_s=ends_s)


class OpenAccount(NamedTuple):
    """It is an account as this process last saw it. One that is not stored has sequence 0."""

    id: str
    sequence: int
    account: Account
    grants: Grants

    @classmethod
    def new(cls, dictionary: CouponDictionary, now_s: float) -> "OpenAccount":
        campaign, starts_s = dictionary.campaign, dictionary.campaign.starts_s
        account = Account(dictionary.key, campaign.name, now_s, starts_s, campaign.ends_s, starts_s)
        return cls(uuid4().hex, 0, account, Grants())

    def projection(self, dictionary: CouponDictionary, now_s: float) -> Projection:
        account = self.account
        to_come = still_to_come(
            account.redeemed_by_delay,
            account.granted.mean,
            lambda age_s: self.grants.forecast_until(now_s - age_s),
        )
        return Projection(account.granted, account.spent, to_come, dictionary.deviations)


_ACCOUNTS = Collection("coupon_account_1", Account)
_PAGES = Collection("coupon_grants_1", list[GrantBatch])
_LAST_OPENED = Collection("coupon_opened_1", str)


class Changes:
    """It collects one transaction's writes, and the sequences that they depend on."""

    def __init__(self, last_opened: int) -> None:
        self._last_opened = last_opened
        self.read: dict[Key, int] = {}
        self.records: list[Record] = []

    def put(self, was: OpenAccount, account: Account) -> None:
        kept_s = account.ends_s + KEPT_S
        if not was.sequence:
            # Two processes that open an account at once both write this, so only one commits.
            self.read[_LAST_OPENED.kind, "last"] = self._last_opened
            self.records.append(_LAST_OPENED.record("last", was.id, kept_s))
        if len(_PAGES.encode(account.latest)) > _PAGE_BYTES:
            page_id = f"{was.id}/{account.granted.grants}"
            self.records.append(_PAGES.record(page_id, account.latest, kept_s))
            account = replace(account, latest=[])
        self.read[_ACCOUNTS.kind, was.id] = was.sequence
        self.records.append(_ACCOUNTS.record(was.id, account, account.ends_s + LATE_S))


class Accounts:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._writing = threading.Lock()
        self._grants: dict[str, Grants | None] = {}
        self._last_opened: Record | None = None
        self.open: dict[str, OpenAccount] = {}
        """The newest is first. The dict is replaced and never changed, so it needs no lock."""
        kinds = _ACCOUNTS.kind, _PAGES.kind, _LAST_OPENED.kind
        self._follower = Follower(store, kinds, self._apply)
        self.catch_up = self._follower.catch_up

    def of(self, dictionary: CouponDictionary, now_s: float) -> OpenAccount | None:
        """Replans share an account. After a roll-back two may fit, and the closer one counts."""
        campaign, found, longest_s = dictionary.campaign, None, 0.0
        for each in self.open.values():
            account = each.account
            if account.key == dictionary.key and now_s <= account.ends_s + LATE_S:
                overlap_s = campaign.overlap_s(account.starts_s, account.ends_s)
                is_replan = campaign.is_replan_of(account.last_starts_s, account.ends_s)
                if is_replan and overlap_s > longest_s:
                    found, longest_s = each, overlap_s
        return found

    def change(
        self,
        items: Sequence[Item],
        decide: Callable[[Sequence[Item], Changes], list[Result]],
        now_s: float,
    ) -> list[Result]:
        """Commits what `decide` makes of the items, in one transaction unless it is contended.

        After a conflict it tries half as many, or small batches could starve a large one.
        """
        results: list[Result] = []
        size = len(items)

        def attempt() -> list[Result] | None:
            nonlocal size
            with self._follower.lock:
                self.catch_up(now_s)
                last = self._last_opened
                changes = Changes(last.sequence if last and last.is_live(now_s) else 0)
            decided = decide(items[len(results) : len(results) + size], changes)
            if changes.records and self.store.commit(changes.read, changes.records, now_s):
                size = max(size // 2, _LEAST_PIECE)
                return None
            return decided

        while len(results) < len(items):
            with self._writing:
                results += until_unchanged(attempt)
        self.catch_up(now_s)
        return results

    def purge(self, now_s: float) -> None:
        with self._follower.lock:
            over = {id for id, each in self.open.items() if now_s > each.account.ends_s + LATE_S}
            self.open = {id: each for id, each in self.open.items() if id not in over}
            self._grants.update(dict.fromkeys(over))

    def _apply(self, record: Record, now_s: float) -> None:
        if record.kind == _LAST_OPENED.kind:
            self._last_opened = record
            return
        id = record.id.partition("/")[0]
        if id not in self._grants:
            # Pages outlast their account, in case its campaign is extended. They are then skipped.
            is_open = record.kind == _ACCOUNTS.kind or self.store.read(_ACCOUNTS.kind, [id], now_s)
            self._grants[id] = Grants() if is_open else None
        if (grants := self._grants[id]) is None:
            return
        account = _ACCOUNTS.decode(record) if record.kind == _ACCOUNTS.kind else None
        for batch in account.latest if account else _PAGES.decode(record):
            grants.add(batch)
        if account:
            found = self.open | {id: OpenAccount(id, record.sequence, account, grants)}
            self.open = dict(sorted(found.items(), key=lambda item: -item[1].account.opened_s))
