"""Parses an item's attributes, once, into the form that a search reads (cpp/book/attributes.h)."""

import math
import struct
from functools import lru_cache

import msgspec
from xxhash import xxh3_64_intdigest

from shunlu.features.attributes import Attributes, bare_key, number_of

_ENTRY = struct.Struct("QQd")


def packed_attributes(attributes: Attributes) -> tuple[bytes, bytes] | None:
    if not attributes:
        return None
    return b"".join(map(_entry, attributes.items())), msgspec.json.encode(attributes)


def key_hash(key: str) -> int:
    return xxh3_64_intdigest(bare_key(key).encode())


def word_hash(category: str) -> int:
    """Hashes a category as `Schema.code` spells it."""
    return xxh3_64_intdigest(category.strip().casefold().encode())


@lru_cache(16_384)
def _entry(attribute: tuple[str, str]) -> bytes:
    key, value = attribute
    number = number_of(value)
    return _ENTRY.pack(key_hash(key), word_hash(value), math.nan if number is None else number)
