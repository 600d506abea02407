import logging
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import redis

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
    settle_all,
    settle_if_unchanged,
)
from shunlu.store.redis_link import Head, Link, is_forbidden
from shunlu.store.transactions import Batch, Snapshot, Transaction

# Redis does nothing else meanwhile.
_DROPPED_AT_ONCE = 1000
# A rewrite of the append-only file forks the store and writes all of it.
_REWRITE_EVERY_S = 600

log = logging.getLogger(__name__)


class _Moment(threading.local):
    head: Head | None = None


class RedisStore:
    """A Store in one database of Valkey or Redis.

    The rules are applied here, and a script stores the outcome unless another write came first.
    """

    is_shared = True

    def __init__(self, url: str, *, is_trusted: bool = False) -> None:
        """With `is_trusted`, the caller vouches for the store's durability settings."""
        self.link = Link(url, is_trusted=is_trusted)
        self._moment = _Moment()

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        def decide(group: Sequence[Change], transaction: Transaction) -> list[Receipt]:
            keys = ((change.kind, change.id) for change in group)
            stored = {key: record for key in keys if (record := transaction.get(*key))}
            receipts, settled = settle_all(stored, group, now_s)
            for record in settled:
                transaction.put(record)
            return receipts

        def prefetch(groups: Sequence[Sequence[Change]], snapshot: Snapshot) -> None:
            for kind, ids in _ids_by_kind(chain.from_iterable(groups)).items():
                snapshot.load(kind, ids)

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
        for kind, ids in _ids_by_kind(change for _, change in changes).items():
            snapshot.load(kind, ids)
        stored = {key: record for key, record in snapshot.records.items() if record}
        settled = settle_if_unchanged(stored, changes, now_s)
        return settled is not None and not self.commit(snapshot.sequences, settled, now_s)

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        self._moment.head = None
        only_removes = all(each.payload is None for each in records) and (records or not entry)
        script = scripts.COMMIT_WHEN_FULL if may_use_reserve or only_removes else scripts.COMMIT
        keys, checks = rows.read_groups(read)
        position, *changed = self.link.run(
            script, now_s, entry or b"", *checks, *rows.written_groups(records)
        )
        self.link.note_commit(position)
        return {keys[i] for i in changed}

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        with self.link.client() as client:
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
        kinds = kinds or [key[5:].decode() for key in self.link.head() if key[:5] == b"kind:"]
        if not any(self._may_be_past(f"kind:{kind}", after_sequence) for kind in kinds):
            return []
        # The script reads up to the present. Had it left out a kind that has moved since the head
        # was read, the caller's one cursor would jump over that kind's records.
        records = self._fetch(scripts.CHANGES, after_sequence, limit, *kinds)
        if len(records) >= limit:
            # The cursor may pass the head, with older records rewritten beyond it.
            self._moment.head = None
        return sorted(records, key=lambda record: record.sequence)[:limit]

    def purge(self, now_s: float) -> list[Record]:
        records = []
        for value in self.link.run(scripts.PURGE, now_s, _DROPPED_AT_ONCE):
            # A damaged record has gone with the others, which the caller must still hear of.
            with suppress(*rows.DECODE_ERRORS):
                records.append(rows.record_in(value or b""))
        return records

    def scrub(self) -> None:
        """The request is stored, and the `check` of any process starts the rewrite."""
        self.link.run(scripts.REQUEST_SCRUB)

    def entries(self, after_sequence: int, limit: int) -> list[JournalEntry]:
        if not self._may_be_past("journal", after_sequence):
            return []
        with self.link.client() as client:
            found = client.xrange("shunlu:journal", f"{after_sequence + 1}-0", count=limit)
        return [self._entry(int(id.partition(b"-")[0]), fields) for id, fields in found]

    def trim(self, through_sequence: int, before_s: float) -> None:
        while self.link.run(scripts.TRIM, through_sequence, before_s, _DROPPED_AT_ONCE):
            pass

    @contextmanager
    def revision(self) -> Iterator[object]:
        # The head says which kinds have moved, which spares the others a round trip.
        self._moment.head = self.link.head()
        try:
            yield self._moment.head
        finally:
            self._moment.head = None

    def check(self) -> None:
        self.link.check()
        self._rewrite_if_due()
        self.link.run(scripts.PROBE)

    def last_sequences(self) -> Sequences:
        head = self.link.head()
        return Sequences(int(head.get(b"feed", 0)), int(head.get(b"journal", 0)))

    def has_other_users(self) -> bool:
        """Tells whether another process has checked the store within the time of a lease."""
        return bool(self.link.run(scripts.OTHER_LEASES))

    def restore(self, dump: Dump) -> bool:
        """Returns False if the store was ever written to. No process opens a partial copy."""
        if not (epoch := self.link.run(scripts.BEGIN_COPY, *dump.last)):
            return False
        self.link.epoch = epoch
        for records in dump.records():
            self.link.run(scripts.COPY_RECORDS, *rows.copied_rows(records))
        for entries in dump.entries():
            values = ((each.sequence, each.arrived_s, each.payload) for each in entries)
            self.link.run(scripts.COPY_ENTRIES, *chain.from_iterable(values))
        dump.check_whole()
        self.link.run(scripts.END_COPY)
        return True

    def close(self) -> None:
        self.link.close()

    def _may_be_past(self, field: str, sequence: int) -> bool:
        head = self._moment.head
        return head is None or int(head.get(field.encode(), 0)) > sequence

    def _rewrite_if_due(self) -> None:
        if not (requested := self.link.run(scripts.DUE_SCRUB, _REWRITE_EVERY_S)):
            return
        with self.link.client() as client:
            try:
                client.bgrewriteaof()
            except redis.ResponseError as error:
                if not is_forbidden(error):
                    # A rewrite that is under way may have begun before the removal.
                    return
                why = f"{self.link.name} refuses BGREWRITEAOF: {error}"
                log.warning("deleted data stays in the store's files: %s", why)
        self.link.run(scripts.NOTE_SCRUB, requested)

    def _fetch(self, script: str, *values: object) -> list[Record]:
        return [
            self._decoded(kind, id, value or b"")
            for kind, ids, stored in self.link.run(script, *values)
            for id, value in zip(ids, stored, strict=True)
        ]

    def _decoded(self, kind: str | bytes, id: str | bytes, value: bytes) -> Record:
        try:
            return rows.record_in(value)
        except rows.DECODE_ERRORS as error:
            kind, id = (
                x.decode(errors="replace") if isinstance(x, bytes) else x for x in (kind, id)
            )
            raise self.link.damaged(f"the {kind} {id!r}") from error

    def _entry(self, sequence: int, fields: Mapping[bytes, bytes]) -> JournalEntry:
        try:
            return JournalEntry(sequence, float(fields[b"arrived_s"]), fields[b"payload"])
        except (KeyError, ValueError) as error:
            raise self.link.damaged(f"entry {sequence} of the journal") from error


def _ids_by_kind(changes: Iterable[Change]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for change in changes:
        ids[change.kind].append(change.id)
    return ids
