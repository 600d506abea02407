"""What every store keeps, and the rules that every store applies."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import msgspec

from shunlu.errors import Exhausted, ShunluError, Unavailable

REMOVAL_MEMORY_S = 24 * 3600
# Reasons of Unavailable. After the second, what a process holds in memory is of another history.
LOST, REPLACED = "STORE_LOST", "STORE_REPLACED"
DAMAGED = "STORE_DAMAGED"
# The reason of Exhausted, whatever the store has run out of.
DISK_FULL = "DISK_FULL"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError)

Value = TypeVar("Value")


class Record(msgspec.Struct, frozen=True, gc=False):
    kind: str
    id: str
    version: int
    payload: bytes | None
    """The payload is None once the record is removed."""
    expires_s: float
    remembered_until_s: float
    """Until then its version keeps older writes out, even if it has expired."""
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
    """None: whatever is stored."""


Change = Record | Removal
Key = tuple[str, str]


class JournalEntry(msgspec.Struct, frozen=True, gc=False):
    """An entry of the journal, which unlike the feed keeps everything in order of arrival."""

    sequence: int
    arrived_s: float
    payload: bytes


class Receipt(msgspec.Struct, frozen=True, gc=False):
    applied: bool
    stored_version: int


class PartlyWritten(Exhausted):
    """Some changes of a `write` lost every race with other writers. The rest are settled."""

    def __init__(self, reason: str, message: str, outcomes: list[Receipt | ShunluError]) -> None:
        super().__init__(reason, message)
        self.outcomes = outcomes


EntryOf = Callable[[Sequence[Receipt]], bytes | None]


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


def settle(stored: Record | None, change: Change, now_s: float) -> Record | None:
    """Returns the record that replaces the stored one, or None if the change is stale."""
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


def settle_all(
    stored: Mapping[Key, Record], changes: Sequence[Change], now_s: float
) -> tuple[list[Receipt], list[Record]]:
    """Returns a receipt for each change, and the records to be stored, in order."""
    known = _remembered(stored, now_s)
    receipts, settled = [], []
    for change in changes:
        key = change.kind, change.id
        if record := settle(known.get(key), change, now_s):
            known[key] = record
            settled.append(record)
        receipts.append(Receipt(record is not None, known[key].version))
    return receipts, settled


def settle_if_unchanged(
    stored: Mapping[Key, Record], changes: Sequence[tuple[Record | None, Change]], now_s: float
) -> list[Record] | None:
    known, settled = _remembered(stored, now_s), []
    for read, change in changes:
        record = settle(read, change, now_s)
        if record is None or known.get((change.kind, change.id)) != read:
            return None
        settled.append(record)
    return settled


def _remembered(stored: Mapping[Key, Record], now_s: float) -> dict[Key, Record]:
    return {key: record for key, record in stored.items() if not record.is_forgotten(now_s)}


class Store(Protocol):
    """Any thread may call it. A write returns only once it is durable."""

    is_shared: bool
    """This is true if other processes write to the store too."""

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        """Settles each change by itself, in order. Their entry joins the journal in that step.

        A store that writes optimistically may raise PartlyWritten; see `write_each`.
        """

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        """Stores all the changes or none. Each must find the record as read, and not be stale."""

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        """Stores the records as they are, and the entry, unless a record that was read has changed.

        `read` has each one's sequence, or 0 if none was remembered. Returns those that have
        changed; then nothing was written. `may_use_reserve` is for a write that must work on a
        full disk, such as a cancellation.
        """

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        """Returns the records that are remembered, live or not."""

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        """Live records, by id."""

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        """Reads the change feed, which has each record's latest state. `kinds` filters it."""

    def purge(self, now_s: float) -> list[Record]:
        """Frees the room of some of what is forgotten, and returns it. Empty when none is left."""

    def scrub(self) -> None:
        """Removed payloads leave the store's files."""

    def entries(self, after_sequence: int, limit: int) -> list[JournalEntry]: ...

    def trim(self, through_sequence: int, before_s: float) -> None:
        """Drops the journal's first entries, as far as both limits allow."""

    def revision(self) -> AbstractContextManager[object]:
        """Gives what differs after any write. Inside, the feeds may leave out later writes."""

    def check(self) -> None:
        """Raises Unavailable unless it can be used. A store that was lost resumes only by this.

        Raises Exhausted while ordinary writes would be refused for want of room. Reads are then
        still fresh, and removals work.
        """

    def close(self) -> None: ...


def write_each(
    store: Store, changes: Sequence[Change], now_s: float
) -> Sequence[Receipt | ShunluError]:
    """Like `write`, for a batch in which a contended change must fail alone."""
    try:
        return store.write(changes, now_s)
    except PartlyWritten as error:
        return error.outcomes
