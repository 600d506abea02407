"""Travellers in the store, with one record for each user and one for each item's counts."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from math import inf
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from shunlu.errors import Exhausted, Unsupported
from shunlu.store.change_feed import Follower, contended, retries
from shunlu.store.collection import Collection
from shunlu.store.records import REMOVAL_MEMORY_S, Record, Store
from shunlu.travel.actions import INTERACTIONS, Action
from shunlu.travel.popularity import (
    NO_COUNTS,
    CountsByItem,
    DecayedCounts,
    Popularity,
    apply_action,
    counts_without,
)
from shunlu.travel.traveller import Profile, Traveller
from shunlu.units import DAY_S

FORMAT_VERSION = 1
USERS, ITEMS = "traveller", "travel_item"
_MAX_BATCH = 250
# By then a count has halved 24 times, so it does no harm if a process still holds it.
_COUNTS_LIFE_S = 730 * DAY_S

_PREFIX = bytes([FORMAT_VERSION])
_USER = Collection(USERS, tuple[Profile, list[Action]], _PREFIX)
_ITEM = Collection(ITEMS, DecayedCounts, _PREFIX)

Result = TypeVar("Result")
_Write = tuple[Record | None, Record]


class RecordedActions(NamedTuple):
    traveller: Traveller
    kept: list[bool]
    """Each action that was sent has a flag."""


class TravellerStore:
    """Reads a user from the store for each call, so that memory holds no personal data."""

    def __init__(self, store: Store, retention_s: float, now_s: float) -> None:
        self.popularity = Popularity()
        self._store, self._retention_s = store, retention_s
        # Users share items' counts, so concurrent writers in one process would only conflict.
        self._writing = threading.Lock()
        self._items = Follower(store, [ITEMS], self._apply)
        self.catch_up(now_s)

    def catch_up(self, now_s: float) -> None:
        self._items.catch_up(now_s)

    def read(self, user_id: str, now_s: float) -> Traveller:
        return _traveller(self._stored_users([user_id], now_s)[0])

    def record(
        self, by_user: Mapping[str, Sequence[Action]], now_s: float
    ) -> dict[str, RecordedActions | Exhausted]:
        """Stores each user's actions, and their items' counts, in one transaction."""

        def attempt(user_ids: Sequence[str]) -> dict[str, RecordedActions] | None:
            sent = (action for user_id in user_ids for action in by_user[user_id])
            items = _ItemSnapshot(self._store, _counted_items(sent), now_s)
            changes: CountsByItem = {}
            done, writes, expires_s = {}, [], now_s + self._retention_s
            for user_id, stored in zip(user_ids, self._stored_users(user_ids, now_s), strict=True):
                traveller = _traveller(stored)
                kept = [apply_action(traveller, a, items.counts, changes) for a in by_user[user_id]]
                done[user_id] = RecordedActions(traveller, kept)
                payload = _USER.encode((traveller.profile, traveller.actions))
                writes.append((stored, Record(USERS, _key(user_id), 0, payload, expires_s, 0)))
            writes += items.writes(changes)
            return done if self._store.write_if_unchanged(writes, now_s) else None

        return self._in_transactions(list(by_user), attempt, now_s)

    def delete(self, user_id: str, now_s: float) -> int:
        """Deletes a user, subtracts their actions from the counts, and returns how many."""

        def attempt(_: Sequence[str]) -> dict[str, int] | None:
            (stored,) = self._stored_users([user_id], now_s)
            traveller = _traveller(stored)
            items = _ItemSnapshot(self._store, _counted_items(traveller.actions), now_s)
            # Unlike a removal, an empty record leaves no tombstone.
            gone = Record(USERS, _key(user_id), 0, None, 0, 0)
            writes = [(stored, gone), *items.writes(counts_without(traveller, items.counts))]
            read = {(new.kind, new.id): old.sequence if old else 0 for old, new in writes}
            records = [new for _, new in writes]
            changed = self._store.commit(read, records, now_s, may_use_reserve=True)
            return None if changed else {user_id: len(traveller.actions)}

        deleted = self._in_transactions([user_id], attempt, now_s)[user_id]
        if isinstance(deleted, Exhausted):
            raise deleted
        # This runs even if nothing was stored, since the call may be a retry that failed here.
        self._store.scrub()
        return deleted

    def set_available(self, by_item: Mapping[str, bool], now_s: float) -> dict[str, Exhausted]:
        """Gives the error of each item that was not set."""

        def attempt(item_ids: Sequence[str]) -> CountsByItem | None:
            items = _ItemSnapshot(self._store, item_ids, now_s)
            changes = {id: replace(items.counts(id), available=by_item[id]) for id in item_ids}
            return changes if self._store.write_if_unchanged(items.writes(changes), now_s) else None

        done = self._in_transactions(list(by_item), attempt, now_s)
        return {id: each for id, each in done.items() if isinstance(each, Exhausted)}

    def _in_transactions(
        self,
        ids: Sequence[str],
        attempt: Callable[[Sequence[str]], dict[str, Result] | None],
        now_s: float,
    ) -> dict[str, Result | Exhausted]:
        """Writes in batches. `attempt` returns each id's result, or None on a write conflict."""
        done: dict[str, Result | Exhausted] = {}
        batch_size = _MAX_BATCH
        while len(done) < len(ids):
            for _ in retries():
                some = ids[len(done) : len(done) + batch_size]
                with self._writing:
                    stored = attempt(some)
                if stored:
                    done.update(stored)
                    batch_size = min(2 * batch_size, _MAX_BATCH)
                    break
                # A long transaction would be starved by other processes' short ones.
                batch_size = max(len(some) // 4, 1)
            else:
                done[ids[len(done)]] = contended()
        self.catch_up(now_s)
        return done

    def _stored_users(self, user_ids: Sequence[str], now_s: float) -> list[Record | None]:
        keys = list(map(_key, user_ids))
        return list(map(self._store.read(USERS, keys, now_s).get, keys))

    def _apply(self, record: Record, now_s: float) -> None:
        self.popularity.put({record.id: _counts(record, now_s)})


class _ItemSnapshot:
    """Items' records as they were read, for an optimistic transaction."""

    def __init__(self, store: Store, item_ids: Sequence[str], now_s: float) -> None:
        self._stored, self._now_s = store.read(ITEMS, item_ids, now_s), now_s

    def counts(self, item_id: str) -> DecayedCounts:
        return _counts(self._stored.get(item_id), self._now_s)

    def writes(self, changes: CountsByItem) -> list[_Write]:
        return [(self._stored.get(id), self._record(id, each)) for id, each in changes.items()]

    def _record(self, item_id: str, counts: DecayedCounts) -> Record:
        if counts == NO_COUNTS:
            # The tombstone stays in the change feed until every process has seen it.
            return Record(ITEMS, item_id, 0, None, 0, self._now_s + REMOVAL_MEMORY_S)
        expires_s = self._now_s + _COUNTS_LIFE_S if counts.available is None else inf
        return Record(ITEMS, item_id, 0, _ITEM.encode(counts), expires_s, 0)


def _counted_items(actions: Iterable[Action]) -> list[str]:
    return list({action.item_id for action in actions if action.kind in INTERACTIONS})


def _traveller(record: Record | None) -> Traveller:
    return Traveller(*_content(record, _USER)) if record and record.payload else Traveller()


def _counts(record: Record | None, now_s: float) -> DecayedCounts:
    return _content(record, _ITEM) if record and record.is_live(now_s) else NO_COUNTS


def _key(user_id: str) -> str:
    return blake2b(user_id.encode(), digest_size=16).hexdigest()


def _content(record: Record, collection: Collection[Result]) -> Result:
    if not record.payload or record.payload[0] != FORMAT_VERSION:
        message = f"the stored {record.kind} {record.id!r} is damaged, or needs a newer shunlu."
        raise Unsupported("BAD_STATE", message)
    return collection.decode(record)
