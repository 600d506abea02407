"""Encodes records as Redis values, and as arguments of the Lua scripts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import msgspec

from shunlu.store import redis_scripts as scripts
from shunlu.store.records import Key, Record, ids_by_kind

DECODE_ERRORS = (ValueError, msgspec.DecodeError)
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(tuple[str, str, int, bytes | None, float, float, bool])

Row = TypeVar("Row")


def decode_record(value: bytes) -> Record:
    split = scripts.SEQUENCE_DIGITS
    return Record(*_DECODER.decode(value[split:]), int(value[:split]))


def read_groups(read: Mapping[Key, int]) -> tuple[list[Key], list[object]]:
    """Encodes a read set for COMMIT. Returns its keys in the script's order, and the arguments."""
    groups = [(kind, ids) for kind, every in ids_by_kind(read).items() for ids in _groups(every)]
    values: list[object] = [len(groups)]
    for kind, ids in groups:
        values += (kind, len(ids))
        values += [id.encode() for id in ids]
        values += [b"%d" % read[kind, id] for id in ids]
    return [(kind, id) for kind, ids in groups for id in ids], values


def written_groups(records: Sequence[Record]) -> list[object]:
    """Encodes the records for COMMIT, as bytes, which the client sends fastest."""
    # Groups do not keep the order of writes, so only a record's last state is sent.
    last = {(record.kind, record.id): i for i, record in enumerate(records)}
    rows = defaultdict(list)
    for offset, i in enumerate(sorted(last.values()), 1):
        each = records[i]
        row = each.id.encode(), _encode(each), b"%d" % offset, _forgotten_s(each)
        rows[each.kind, each.payload is not None].append(row)
    values: list[object] = []
    for (kind, has_payloads), alike in rows.items():
        for group in _groups(alike):
            values += (kind, len(group), int(has_payloads))
            values += chain.from_iterable(zip(*group, strict=True))
    return values


def copied_rows(records: Sequence[Record]) -> list[object]:
    rows = (
        (r.kind, r.id, r.sequence, _encode(r), _forgotten_s(r), int(r.payload is not None))
        for r in records
    )
    return list(chain.from_iterable(rows))


def _encode(record: Record) -> bytes:
    return _ENCODER.encode(msgspec.structs.astuple(record)[:-1])


def _forgotten_s(record: Record) -> bytes:
    return b"%a" % float(max(record.expires_s, record.remembered_until_s))


def _groups(rows: list[Row]) -> Iterator[list[Row]]:
    return (rows[first : first + scripts.GROUP] for first in range(0, len(rows), scripts.GROUP))
