"""Defines the Store interface, its records, and the versioning rule that every store applies.

A write wins if its version is at least the stored one, which makes retries idempotent. A removed or
expired record is *remembered* for a while, so that its version still rejects older writes. After
that it is *forgotten*, and a purge deletes it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import msgspec

from shunlu.errors import Exhausted, ShunluError, Unavailable

# A tombstone is kept this long, so that a late retry cannot undo the removal.
REMOVAL_MEMORY_S = 24 * 3600
# These are reasons of Unavailable. After REPLACED, a process's memory no longer matches the store.
LOST, REPLACED = "STORE_LOST", "STORE_REPLACED"
DAMAGED = "STORE_DAMAGED"
# This is the reason of Exhausted, whether the store is out of disk or of memory.
DISK_FULL = "DISK_FULL"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError)

Value = TypeVar("Value")


class Record(msgspec.Struct, frozen=True, gc=False):
    kind: str
    id: str
    version: int
    payload: bytes | None
    """A tombstone, which marks a removed record, has None."""
    expires_s: float
    remembered_until_s: float
    """Until this time the record's version rejects older writes, even if the record has expired."""
    wins_ties: bool = False
    sequence: int = 0
    """The store assigns this position in the change feed."""

    def is_live(self, now_s: float) -> bool:
        return self.payload is not None and now_s <= self.expires_s

    def is_forgotten(self, now_s: float) -> bool:
        return now_s > max(self.expires_s, self.remembered_until_s)


class Removal(msgspec.Struct, frozen=True, gc=False):
    kind: str
    id: str
    version: int | None = None
    """None removes whichever version is stored."""


Change = Record | Removal
Key = tuple[str, str]


class JournalEntry(msgspec.Struct, frozen=True, gc=False):
    """The journal is an append-only log, where the change feed has only records' latest states."""

    sequence: int
    arrived_s: float
    payload: bytes


class Receipt(msgspec.Struct, frozen=True, gc=False):
    applied: bool
    stored_version: int


class PartlyWritten(Exhausted):
    """Some changes of a `write` ran out of retries under contention. The others have receipts."""

    def __init__(self, reason: str, message: str, outcomes: list[Receipt | ShunluError]) -> None:
        super().__init__(reason, message)
        self.outcomes = outcomes


EntryOf = Callable[[Sequence[Receipt]], bytes | None]


def ids_by_kind(keys: Iterable[Key]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for kind, id in keys:
        ids[kind].append(id)
    return ids


def decoded(record: Record | JournalEntry, decode: Callable[[bytes], Value]) -> Value:
    """Decodes the payload, or raises an error that names the damaged record."""
    try:
        return decode(record.payload or b"")
    except DECODE_ERRORS as error:
        raise damaged(record, error) from error


def damaged(record: Record | JournalEntry, why: Exception) -> Unavailable:
    if isinstance(record, JournalEntry):
        name = f"journal entry {record.sequence}"
    else:
        name = f"{record.kind} {record.id!r}"
    message = f"the stored {name} is damaged ({why}). Delete it, or restore a backup."
    return Unavailable(DAMAGED, message)


def resolve(stored: Record | None, change: Change, now_s: float) -> Record | None:
    """Applies the versioning rule. Returns the record to store, or None if the change is stale."""
    version = stored.version if stored else 0
    remembered_s = stored.remembered_until_s if stored else 0.0
    if isinstance(change, Removal):
        if change.version is not None and change.version < version:
            return None
        remembered_s = max(remembered_s, now_s + REMOVAL_MEMORY_S)
        return Record(
            change.kind, change.id, change.version or version, None, 0, remembered_s, True
        )
    if stored and (change.version, change.wins_ties) < (version, stored.wins_ties):
        return None
    if remembered_s > change.remembered_until_s:
        return msgspec.structs.replace(change, remembered_until_s=remembered_s)
    return change


def resolve_all(
    stored: Mapping[Key, Record], changes: Sequence[Change], now_s: float
) -> tuple[list[Receipt], list[Record]]:
    """Returns a receipt for each change, and the records to be stored, in order."""
    known = _remembered(stored, now_s)
    receipts, resolved = [], []
    for change in changes:
        key = change.kind, change.id
        if record := resolve(known.get(key), change, now_s):
            known[key] = record
            resolved.append(record)
        receipts.append(Receipt(record is not None, known[key].version))
    return receipts, resolved


def resolve_if_unchanged(
    stored: Mapping[Key, Record], changes: Sequence[tuple[Record | None, Change]], now_s: float
) -> list[Record] | None:
    """Returns the records to store, or None if any is stale or has changed since it was read."""
    known, resolved = _remembered(stored, now_s), []
    for read, change in changes:
        record = resolve(read, change, now_s)
        if record is None or known.get((change.kind, change.id)) != read:
            return None
        resolved.append(record)
    return resolved


def _remembered(stored: Mapping[Key, Record], now_s: float) -> dict[Key, Record]:
    return {key: record for key, record in stored.items() if not record.is_forgotten(now_s)}


class Store(Protocol):
    """A store is thread-safe, and a write returns only once it is durable."""

    is_shared: bool
    """This is true if other processes write to the store too."""

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        """Applies each change independently, in order, and appends their journal entry atomically.

        A store that writes optimistically may raise PartlyWritten; see `write_each`.
        """

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        """Does a compare-and-set: stores all the changes, or none if any is stale or conflicts."""

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        """Commits an optimistic transaction's records and journal entry, with no version check.

        `read` has the sequence of each record that was read, or 0 if there was none. If any of them
        has changed, nothing is written and their keys are returned. `may_use_reserve` is for a
        write that must work on a full disk, such as a cancellation.
        """

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        """Returns the records that are not yet forgotten, tombstones and expired ones included."""

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        """Returns live records in the order of their ids."""

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        """Reads the change feed, which has each record's latest state. `kinds` filters it."""

    def purge(self, now_s: float) -> list[Record]:
        """Deletes and returns a batch of forgotten records. It is empty when none are left."""

    def scrub(self) -> None:
        """Erases the payloads of removed records from the store's files."""

    def entries(self, after_sequence: int, limit: int) -> list[JournalEntry]: ...

    def trim(self, through_sequence: int, before_s: float) -> None:
        """Deletes the journal's oldest entries, up to that sequence and before that time."""

    def revision(self) -> AbstractContextManager[object]:
        """Yields a token that changes on any write. Inside, the feeds may omit later writes."""

    def check(self) -> None:
        """Raises Unavailable if the store is unusable. A lost store resumes only once this passes.

        Raises Exhausted while the store is too full for ordinary writes. Reads are then still
        fresh, and removals work.
        """

    def close(self) -> None: ...


def write_each(
    store: Store, changes: Sequence[Change], now_s: float
) -> Sequence[Receipt | ShunluError]:
    """Calls `Store.write`, and returns a contended change's error in place of its receipt."""
    try:
        return store.write(changes, now_s)
    except PartlyWritten as error:
        return error.outcomes
