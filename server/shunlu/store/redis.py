import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import redis

from shunlu.store import redis_scripts as scripts
from shunlu.store.following import until_unchanged
from shunlu.store.records import (
    Change,
    Entry,
    EntryOf,
    Key,
    Receipt,
    Record,
    settle_all,
    settle_if_unchanged,
)
from shunlu.store.redis_link import Head, Link

# Redis does nothing else meanwhile.
_DROPPED_AT_ONCE = 1000
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(tuple[str, str, int, bytes | None, float, float, bool])


class _Moment(threading.local):
    head: Head | None = None


class RedisStore:
    """A Store in one database of Valkey or Redis.

    The rules are applied here, and a script stores the outcome unless another write came first.
    """

    is_shared = True

    def __init__(self, url: str, *, is_trusted: bool = False) -> None:
        self._link = Link(url)
        self._moment = _Moment()
        self._scripts: dict[str, redis.commands.core.Script] = {}

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        def attempt() -> list[Receipt] | None:
            stored = self._stored(changes, now_s)
            receipts, settled = settle_all(stored, changes, now_s)
            entry = entry_of(receipts) if entry_of else None
            return None if self.commit(_read(changes, stored), settled, now_s, entry) else receipts

        return until_unchanged(attempt)

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        wanted = [change for _, change in changes]
        stored = self._stored(wanted, now_s)
        settled = settle_if_unchanged(stored, changes, now_s)
        return settled is not None and not self.commit(_read(wanted, stored), settled, now_s)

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
        values: list[object] = [now_s, entry or b"", len(read)]
        for key, sequence in read.items():
            values += (*key, sequence)
        for record in records:
            values += (record.kind, record.id, *_columns(record))
        keys = list(read)
        return {keys[i] for i in self._run(scripts.COMMIT, *values)}

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        return {each.id: each for each in self._get(kind, ids) if not each.is_forgotten(now_s)}

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        live: list[Record] = []
        while len(live) < limit:
            records = _records(self._run(scripts.PAGE, kind, after_id, limit))
            live += (record for record in records if record.is_live(now_s))
            if len(records) < limit:
                break
            after_id = records[-1].id
        return live[:limit]

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        kinds = kinds or [key[5:].decode() for key in self._link.head() if key[:5] == b"kind:"]
        if not any(self._may_be_past(f"kind:{kind}", after_sequence) for kind in kinds):
            return []
        # The script reads up to the present. Had it left out a kind that has moved since the head
        # was read, the caller's one cursor would jump over that kind's records.
        records = _records(self._run(scripts.CHANGES, after_sequence, limit, *kinds))
        if len(records) >= limit:
            # The cursor may pass the head, with older records rewritten beyond it.
            self._moment.head = None
        return sorted(records, key=lambda record: record.sequence)[:limit]

    def purge(self, now_s: float) -> list[Record]:
        return _records(self._run(scripts.PURGE, now_s, _DROPPED_AT_ONCE))

    def scrub(self) -> None: ...

    def entries(self, after_sequence: int, limit: int) -> list[Entry]:
        if not self._may_be_past("journal", after_sequence):
            return []
        with self._link.client() as client:
            found = client.xrange("shunlu:journal", f"{after_sequence + 1}-0", count=limit)
        return [
            Entry(int(id.partition(b"-")[0]), float(fields[b"arrived_s"]), fields[b"payload"])
            for id, fields in found
        ]

    def trim(self, through_sequence: int, before_s: float) -> None:
        while self._run(scripts.TRIM, through_sequence, before_s, _DROPPED_AT_ONCE):
            pass

    @contextmanager
    def moment(self) -> Iterator[object]:
        # The head says which kinds have moved, which spares the others a round trip.
        self._moment.head = self._link.head()
        try:
            yield self._moment.head
        finally:
            self._moment.head = None

    def check(self) -> None:
        self._link.check()

    def close(self) -> None:
        self._link.close()

    def _may_be_past(self, field: str, sequence: int) -> bool:
        head = self._moment.head
        return head is None or int(head.get(field.encode(), 0)) > sequence

    def _get(self, kind: str, ids: Sequence[str]) -> list[Record]:
        with self._link.client() as client:
            return _records(client.hmget(f"shunlu:records:{kind}", ids)) if ids else []

    def _stored(self, changes: Sequence[Change], now_s: float) -> dict[Key, Record]:
        return {
            (kind, id): record
            for kind in {change.kind for change in changes}
            for id, record in self.read(
                kind, [c.id for c in changes if c.kind == kind], now_s
            ).items()
        }

    def _run(self, script: str, *values: object) -> Any:
        with self._link.client() as client:
            if script not in self._scripts:
                self._scripts[script] = client.register_script(script)
            arguments: Any = (self._link.epoch, *values)
            return self._scripts[script](args=arguments)


def _read(changes: Sequence[Change], stored: Mapping[Key, Record]) -> dict[Key, int]:
    keys = ((change.kind, change.id) for change in changes)
    return {key: stored[key].sequence if key in stored else 0 for key in keys}


def _columns(record: Record) -> tuple[bytes, int, float]:
    packed = _ENCODER.encode(msgspec.structs.astuple(record)[:-1])
    return packed, int(record.payload is not None), max(record.expires_s, record.remembered_until_s)


def _records(values: Sequence[bytes | None]) -> list[Record]:
    split = scripts.SEQUENCE_DIGITS
    return [Record(*_DECODER.decode(each[split:]), int(each[:split])) for each in values if each]
