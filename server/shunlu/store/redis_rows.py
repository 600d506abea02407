"""Records as values of Redis, and as arguments of its scripts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import msgspec

from shunlu.store import redis_scripts as scripts
from shunlu.store.records import Key, Record

DECODE_ERRORS = (ValueError, msgspec.DecodeError)
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(tuple[str, str, int, bytes | None, float, float, bool])

Row = TypeVar("Row")


def record_in(value: bytes) -> Record:
    split = scripts.SEQUENCE_DIGITS
    return Record(*_DECODER.decode(value[split:]), int(value[:split]))


def read_groups(read: Mapping[Key, int]) -> tuple[list[Key], list[object]]:
    """Returns the keys in the order of the script's indices, and its arguments."""
    by_kind = defaultdict(list)
    for key in read:
        by_kind[key[0]].append(key)
    groups = [group for keys in by_kind.values() for group in _groups(keys)]
    values: list[object] = [len(groups)]
    for group in groups:
        values += (group[0][0], len(group))
        values += [id.encode() for _, id in group]
        values += [b"%d" % read[key] for key in group]
    return list(chain.from_iterable(groups)), values


def written_groups(records: Sequence[Record]) -> list[object]:
    """The script stores each group with four commands. The client passes bytes fastest."""
    # Groups do not keep the order of writes, so only a record's last state is sent.
    last = {(record.kind, record.id): i for i, record in enumerate(records)}
    rows = defaultdict(list)
    for place, i in enumerate(sorted(last.values()), 1):
        each = records[i]
        row = each.id.encode(), _packed(each), b"%d" % place, _end(each)
        rows[each.kind, each.payload is not None].append(row)
    values: list[object] = []
    for (kind, has_payloads), alike in rows.items():
        for group in _groups(alike):
            values += (kind, len(group), int(has_payloads))
            values += chain.from_iterable(zip(*group, strict=True))
    return values


def copied_rows(records: Sequence[Record]) -> list[object]:
    rows = (
        (r.kind, r.id, r.sequence, _packed(r), _end(r), int(r.payload is not None)) for r in records
    )
    return list(chain.from_iterable(rows))


def _packed(record: Record) -> bytes:
    return _ENCODER.encode(msgspec.structs.astuple(record)[:-1])


def _end(record: Record) -> bytes:
    return b"%a" % float(max(record.expires_s, record.remembered_until_s))


def _groups(rows: list[Row]) -> Iterator[list[Row]]:
    return (rows[first : first + scripts.GROUP] for first in range(0, len(rows), scripts.GROUP))
