"""Offline profiles are per-user features, with the time from which each row was known."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shunlu._native import ProfileIndex


def user_keys(user_ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.array([user_key(id) for id in user_ids], np.uint64)


def user_key(user_id: str) -> int:
    """Hashes an id to the 64-bit key that models and the search index hold in its place."""
    return xxh3_64_intdigest(user_id.encode())


@dataclass(frozen=True)
class Profiles:
    """Rows are sorted by user, and then by time."""

    names: tuple[str, ...]
    users: NDArray[np.uint64]
    known_s: NDArray[np.float64]
    values: NDArray[np.float32]

    def __post_init__(self) -> None:
        rows = len(self.users)
        is_whole = self.values.shape == (rows, len(self.names))
        is_whole &= self.users.shape == self.known_s.shape == (rows,)
        is_whole &= self.users.dtype == np.uint64 and self.known_s.dtype.kind in "if"
        is_whole &= self.values.dtype.char in "fd"
        if not self.names or not is_whole or (self.users[1:] < self.users[:-1]).any():
            raise ValueError("they do not agree with its features")

    @classmethod
    def of(
        cls, names: Sequence[str], users: NDArray[np.uint64], known_s: Any, values: Any
    ) -> "Profiles":
        order = np.lexsort((known_s, users))
        return cls(
            tuple(names), users[order], known_s[order], np.asarray(values, np.float32)[order]
        )

    @property
    def arrays(self) -> Mapping[str, NDArray[Any]]:
        return {"users": self.users, "known_s": self.known_s, "values": self.values}

    @cached_property
    def index(self) -> ProfileIndex:
        """Builds the C++ index, in which a search looks up the owners of its matches."""
        return ProfileIndex(
            users=np.ascontiguousarray(self.users),
            known_s=np.ascontiguousarray(self.known_s, np.float64),
            values=np.ascontiguousarray(self.values, np.float32),
            width=len(self.names),
        )

    def at(self, user_id: str, time_s: float) -> list[float]:
        """Does a point-in-time lookup: returns the user's last row before that time, or NaN."""
        key = user_key(user_id)
        row = int(self.users.searchsorted(np.uint64(key), "right")) - 1
        while user_id and row >= 0 and self.users.item(row) == key:
            if self.known_s.item(row) < time_s:
                found: list[float] = self.values[row].tolist()
                return found
            row -= 1
        return [np.nan] * len(self.names)

    def lookup(self) -> Callable[[str], list[float] | None]:
        """Returns a function that finds an id's last row by hash, for requests with many ids."""
        rows = {key: row for row, key in enumerate(self.users.tolist())}
        cells, width = memoryview(self.values.ravel()), len(self.names)  # type: ignore[arg-type]

        def find(id: str) -> list[float] | None:
            row = rows.get(xxh3_64_intdigest(id.encode()))
            return None if row is None else cells[row * width : row * width + width].tolist()  # type: ignore[return-value]

        return find

    def latest(self) -> "Profiles":
        is_last = np.append(self.users[1:] != self.users[:-1], True)[: len(self.users)]
        return Profiles(
            self.names, self.users[is_last], self.known_s[is_last], self.values[is_last]
        )
