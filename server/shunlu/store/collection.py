"""Encodes and decodes the records of one kind as values of one type."""

from typing import Generic, TypeVar

import msgspec

from shunlu.store.change_feed import live_records
from shunlu.store.records import Record, Store, decoded

Value = TypeVar("Value")


class Collection(Generic[Value]):
    """Payloads are MessagePack, after `prefix`. The kind or the prefix holds the format version."""

    def __init__(self, kind: str, of: type[Value], prefix: bytes = b"") -> None:
        self.kind = kind
        self._prefix = prefix
        self._decoder = msgspec.msgpack.Decoder(of)

    def encode(self, value: Value) -> bytes:
        return self._prefix + msgspec.msgpack.encode(value)

    def record(self, id: str, value: Value, expires_s: float, *, version: int = 0) -> Record:
        return Record(self.kind, id, version, self.encode(value), expires_s, expires_s)

    def decode(self, record: Record) -> Value:
        start = len(self._prefix)
        return decoded(record, lambda payload: self._decoder.decode(memoryview(payload)[start:]))

    def scan(self, store: Store, now_s: float) -> list[Value]:
        """Reads every value that has not expired."""
        return [self.decode(record) for record in live_records(store, self.kind, now_s)]
