"""Remembers a process's latest write, so that its own followers need not read that back."""

import threading
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter

from shunlu.store.records import JournalEntry, Record

_sequence = attrgetter("sequence")


class LastWrite:
    """Holds the ends of the change feed and of the journal, for a store with no other writer.

    Each read returns None if the store must be asked: the cursor is too far behind, or a write is
    under way, which a reader of the store may already see.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._writers = 0
        self._has_failed = False
        self._first_sequence = self._entry_sequence = 0
        self._records: Sequence[Record] = ()
        self._entry: JournalEntry | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock:
            self._writers += 1
        try:
            yield
        except BaseException:
            # The commit may have happened all the same, and after that of another writer.
            self._has_failed = True
            raise
        finally:
            with self._lock:
                self._writers -= 1
                if self._has_failed:
                    self._records, self._entry = (), None
                    self._has_failed = self._writers > 0

    def add(self, records: Sequence[Record], entry: JournalEntry | None) -> None:
        """Takes a committed write, whose sequences are consecutive. Call it while `writing`."""
        latest = {(record.kind, record.id): record for record in records}
        with self._lock:
            if records and records[0].sequence > self._first_sequence:
                self._first_sequence = records[0].sequence
                self._records = sorted(latest.values(), key=_sequence)
            if entry and entry.sequence > self._entry_sequence:
                self._entry, self._entry_sequence = entry, entry.sequence

    def forget(self) -> None:
        with self._lock:
            self._records, self._entry = (), None

    def changes(self, after: int, limit: int, kinds: Collection[str]) -> list[Record] | None:
        with self._lock:
            records = self._records
            if self._writers or not records or after + 1 < self._first_sequence:
                return None
        later = islice(records, bisect(records, after, key=_sequence), None)
        return list(islice((each for each in later if not kinds or each.kind in kinds), limit))

    def entries(self, after: int, limit: int) -> list[JournalEntry] | None:
        with self._lock:
            entry = self._entry
            if self._writers or not entry or after + 1 < entry.sequence:
                return None
        return [entry][:limit] if after < entry.sequence else []
