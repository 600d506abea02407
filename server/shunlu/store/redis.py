"""The store on Valkey or Redis, which replicas share."""

import logging
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import redis
from msgspec.structs import astuple

from shunlu.errors import ShunluError
from shunlu.store import redis_rows as rows
from shunlu.store import redis_scripts as scripts
from shunlu.store.dump import Dump, Sequences
from shunlu.store.records import (
    Change,
    EntryOf,
    JournalEntry,
    Key,
    PartlyWritten,
    Receipt,
    Record,
    resolve_all,
    resolve_if_unchanged,
)
from shunlu.store.redis_connection import Head, RedisConnection, is_forbidden
from shunlu.store.transactions import Batch, Snapshot, Transaction

# Redis blocks all other commands while a script deletes these.
_DROPPED_AT_ONCE = 1000
# A rewrite of the append-only file forks the store and writes all of it.
_REWRITE_EVERY_S = 600

log = logging.getLogger(__name__)


class _Revision(threading.local):
    """Holds the head that this thread read on entering `revision`."""

    head: Head | None = None


class RedisStore:
    """This Store is one database of Valkey or Redis, which replicas share.

    Writes are optimistic: Python applies the versioning rule, and a Lua script stores the outcome
    unless another write came first.
    """

    is_shared = True

    def __init__(self, url: str, *, is_trusted: bool = False) -> None:
        """With `is_trusted`, the caller vouches for the store's durability settings."""
        self.connection = RedisConnection(url, is_trusted=is_trusted)
        self._revision = _Revision()

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        def decide(group: Sequence[Change], transaction: Transaction) -> list[Receipt]:
            keys = ((change.kind, change.id) for change in group)
            stored = {key: record for key in keys if (record := transaction.get(*key))}
            receipts, resolved = resolve_all(stored, group, now_s)
            for record in resolved:
                transaction.put(record)
            return receipts

        def prefetch(groups: Sequence[Sequence[Change]], snapshot: Snapshot) -> None:
            snapshot.load_keys((change.kind, change.id) for group in groups for change in group)

        def entry(results: Sequence[list[Receipt]]) -> bytes | None:
            return entry_of(results[0]) if entry_of else None

        # An entry is made from all the receipts, so its changes are one transaction.
        groups = [changes] if entry_of else [[change] for change in changes]
        outcomes = Batch(self, decide, prefetch, entry).run(groups, now_s)
        each: list[Receipt | ShunluError] = []
        for group, outcome in zip(groups, outcomes, strict=True):
            each += [outcome] * len(group) if isinstance(outcome, ShunluError) else outcome
        for change, one in zip(changes, each, strict=True):
            if isinstance(one, ShunluError):
                message = f"too many calls are changing the {change.kind} {change.id!r}. Retry."
                raise PartlyWritten(one.reason, message, each)
        return [receipt for receipt in each if isinstance(receipt, Receipt)]

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        snapshot = Snapshot(self, now_s)
        snapshot.load_keys((change.kind, change.id) for _, change in changes)
        stored = {key: record for key, record in snapshot.records.items() if record}
        resolved = resolve_if_unchanged(stored, changes, now_s)
        return resolved is not None and not self.commit(snapshot.sequences, resolved, now_s)

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        self._revision.head = None
        only_removes = all(each.payload is None for each in records) and (records or not entry)
        script = scripts.COMMIT_WHEN_FULL if may_use_reserve or only_removes else scripts.COMMIT
        keys, checks = rows.read_groups(read)
        position, *changed = self.connection.run(
            script, now_s, entry or b"", *checks, *rows.written_groups(records)
        )
        self.connection.note_commit(position)
        return {keys[i] for i in changed}

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        with self.connection.client() as client:
            values = client.hmget(f"shunlu:records:{kind}", ids) if ids else []
        records = (
            self._decoded(kind, id, value)
            for id, value in zip(ids, values, strict=True)
            if value is not None
        )
        return {each.id: each for each in records if not each.is_forgotten(now_s)}

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        live: list[Record] = []
        while len(live) < limit:
            records = self._fetch(scripts.PAGE, kind, after_id, limit)
            live += (record for record in records if record.is_live(now_s))
            if len(records) < limit:
                break
            after_id = records[-1].id
        return live[:limit]

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        kinds = kinds or [key[5:].decode() for key in self.connection.head() if key[:5] == b"kind:"]
        if not any(self._may_have_writes_after(f"kind:{kind}", after_sequence) for kind in kinds):
            return []
        # The script reads up to the present. Had it left out a kind written since the head
        # was read, the caller's one cursor would jump over that kind's records.
        records = self._fetch(scripts.CHANGES, after_sequence, limit, *kinds)
        if len(records) >= limit:
            # The cursor may pass the head, with older records rewritten beyond it.
            self._revision.head = None
        return sorted(records, key=lambda record: record.sequence)[:limit]

    def purge(self, now_s: float) -> list[Record]:
        records = []
        for value in self.connection.run(scripts.PURGE, now_s, _DROPPED_AT_ONCE):
            # A damaged record must not hide the other purged records from the caller.
            with suppress(*rows.DECODE_ERRORS):
                records.append(rows.decode_record(value or b""))
        return records

    def scrub(self) -> None:
        """Stores a request to rewrite the append-only file, which any process's `check` starts."""
        self.connection.run(scripts.REQUEST_SCRUB)

    def entries(self, after_sequence: int, limit: int) -> list[JournalEntry]:
        if not self._may_have_writes_after("journal", after_sequence):
            return []
        with self.connection.client() as client:
            found = client.xrange("shunlu:journal", f"{after_sequence + 1}-0", count=limit)
        return [self._entry(int(id.partition(b"-")[0]), fields) for id, fields in found]

    def trim(self, through_sequence: int, before_s: float) -> None:
        while self.connection.run(scripts.TRIM, through_sequence, before_s, _DROPPED_AT_ONCE):
            pass

    @contextmanager
    def revision(self) -> Iterator[object]:
        # The head shows which kinds have new writes, which saves a round trip for the others.
        self._revision.head = self.connection.head()
        try:
            yield self._revision.head
        finally:
            self._revision.head = None

    def check(self) -> None:
        self.connection.check()
        self._rewrite_if_due()
        self.connection.run(scripts.PROBE)

    def last_sequences(self) -> Sequences:
        head = self.connection.head()
        return Sequences(int(head.get(b"feed", 0)), int(head.get(b"journal", 0)))

    def has_other_clients(self) -> bool:
        """Tells whether another process has checked the store within the time of a lease."""
        return bool(self.connection.run(scripts.OTHER_LEASES))

    def restore(self, dump: Dump) -> bool:
        """Loads the dump, unless the store was ever written to. No process opens a partial copy."""
        if not (epoch := self.connection.run(scripts.BEGIN_COPY, *dump.last)):
            return False
        self.connection.epoch = epoch
        for records in dump.records():
            self.connection.run(scripts.COPY_RECORDS, *rows.copied_rows(records))
        for entries in dump.entries():
            values = map(astuple, entries)
            self.connection.run(scripts.COPY_ENTRIES, *chain.from_iterable(values))
        dump.check_source_unchanged()
        self.connection.run(scripts.END_COPY)
        return True

    def close(self) -> None:
        self.connection.close()

    def _may_have_writes_after(self, field: str, sequence: int) -> bool:
        head = self._revision.head
        return head is None or int(head.get(field.encode(), 0)) > sequence

    def _rewrite_if_due(self) -> None:
        if not (requested := self.connection.run(scripts.DUE_SCRUB, _REWRITE_EVERY_S)):
            return
        with self.connection.client() as client:
            try:
                client.bgrewriteaof()
            except redis.ResponseError as error:
                if not is_forbidden(error):
                    # A rewrite that is under way may have begun before the removal.
                    return
                why = f"{self.connection.name} refuses BGREWRITEAOF: {error}"
                log.warning("deleted data stays in the store's files: %s", why)
        self.connection.run(scripts.NOTE_SCRUB, requested)

    def _fetch(self, script: str, *values: object) -> list[Record]:
        return [
            self._decoded(kind, id, value or b"")
            for kind, ids, stored in self.connection.run(script, *values)
            for id, value in zip(ids, stored, strict=True)
        ]

    def _decoded(self, kind: str | bytes, id: str | bytes, value: bytes) -> Record:
        try:
            return rows.decode_record(value)
        except rows.DECODE_ERRORS as error:
            kind, id = (
                x.decode(errors="replace") if isinstance(x, bytes) else x for x in (kind, id)
            )
            raise self.connection.damaged(f"the {kind} {id!r}") from error

    def _entry(self, sequence: int, fields: Mapping[bytes, bytes]) -> JournalEntry:
        try:
            return JournalEntry(sequence, float(fields[b"arrived_s"]), fields[b"payload"])
        except (KeyError, ValueError) as error:
            raise self.connection.damaged(f"entry {sequence} of the journal") from error
