"""Reads all of a store, with the sequence numbers that the logs and callers' cursors refer to."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from shunlu.errors import Unavailable
from shunlu.store.records import JournalEntry, Record, Store

# A record or an entry can be megabytes long, and Redis must take a page within its timeout.
_PAGE = 200


class Sequences(NamedTuple):
    """These are the last sequence numbers assigned, even to rows that were since deleted."""

    feed: int
    journal: int


class DumpSource(Store, Protocol):
    def last_sequences(self) -> Sequences: ...


class Dump:
    """A dump reads its source a page at a time, and counts what it has read."""

    def __init__(self, source: DumpSource) -> None:
        self._source = source
        self.last = source.last_sequences()
        self.records_by_kind: Counter[str] = Counter()
        self.tombstone_count = self.entry_count = 0

    def records(self) -> Iterator[list[Record]]:
        """Yields pages of records, with the expired ones, which a purge still has to report."""
        self.records_by_kind, self.tombstone_count, after = Counter(), 0, 0
        while page := self._source.changes(after, _PAGE):
            self.records_by_kind.update(each.kind for each in page if each.payload is not None)
            self.tombstone_count += sum(each.payload is None for each in page)
            yield page
            after = page[-1].sequence

    def entries(self) -> Iterator[list[JournalEntry]]:
        self.entry_count = after = 0
        while page := self._source.entries(after, _PAGE):
            self.entry_count += len(page)
            yield page
            after = page[-1].sequence

    def check_source_unchanged(self) -> None:
        if self._source.last_sequences() != self.last:
            message = "the source was written to during the copy. Stop its servers, and copy again."
            raise Unavailable("STATE_IN_USE", message)
