"""Checksums, which tell a damaged file from a sound one. They do not stop tampering."""

import hashlib
import json
from io import BufferedReader
from typing import Any

import msgspec
import xxhash

_SEAL = "checksum"


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def file_checksum(file: BufferedReader) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def sealed_json(value: msgspec.Struct) -> bytes:
    """Encodes the value with a checksum of its fields, which does not depend on whitespace."""
    fields = msgspec.json.decode(msgspec.json.encode(value))
    return msgspec.json.format(msgspec.json.encode(fields | {_SEAL: _seal_of(fields)})) + b"\n"


def check_seal(text: str | bytes) -> None:
    """Verifies the checksum if there is one. A file written by hand needs none."""
    fields = msgspec.json.decode(text, type=dict[str, Any])
    if _SEAL in fields and fields.pop(_SEAL) != _seal_of(fields):
        raise ValueError(f'its checksum is wrong; if you edited it, remove its field "{_SEAL}"')


def _seal_of(fields: dict[str, Any]) -> str:
    return checksum(json.dumps(fields, sort_keys=True).encode())
