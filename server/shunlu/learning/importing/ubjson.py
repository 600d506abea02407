"""Decodes Universal Binary JSON (ubjson.org), which is XGBoost's default format."""

from typing import Any

import numpy as np

_NUMBERS = {
    b"i": ">i1",
    b"U": ">u1",
    b"I": ">i2",
    b"l": ">i4",
    b"L": ">i8",
    b"d": ">f4",
    b"D": ">f8",
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode_ubjson(content: bytes) -> Any:
    """Raises ValueError if the content is damaged, or RecursionError if it nests too deeply."""
    reader = _Reader(content)
    return reader.value(reader.take(1))


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._content):
            raise ValueError("it ends too soon")
        return self._content[start : self._at]

    def value(self, marker: bytes) -> Any:
        if marker in _NUMBERS:
            return self._numbers(marker, 1)[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in (b"S", b"C"):
            return self.take(self._count() if marker == b"S" else 1).decode()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            fields = {}
            while not self._skips(b"}"):
                key = self.value(b"S")
                fields[key] = self.value(self.take(1))
            return fields
        raise ValueError(f"byte {self._at:,} is no marker of UBJSON")

    def _array(self) -> list[Any]:
        kind = self.take(1) if self._skips(b"$") else None
        if self._skips(b"#"):
            if kind:
                return self._numbers(kind, self._count())
            return [self.value(self.take(1)) for _ in range(self._count())]
        items = []
        while not self._skips(b"]"):
            items.append(self.value(self.take(1)))
        return items

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        if marker not in _NUMBERS:
            raise ValueError(f"byte {self._at:,} should begin a number")
        kind = np.dtype(_NUMBERS[marker])
        numbers: list[Any] = np.frombuffer(self.take(count * kind.itemsize), kind).tolist()
        return numbers

    def _count(self) -> int:
        (count,) = self._numbers(self.take(1), 1)
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"byte {self._at:,} should end a length")
        return count

    def _skips(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self._at)
        self._at += found
        return found
