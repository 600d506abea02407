"""Follows the store's change feed, and retries optimistic writes."""

import random
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from shunlu.errors import Exhausted
from shunlu.store.records import DECODE_ERRORS, Record, Store, damaged

_READ_AT_ONCE = 200
_PAGE = 5000
_TRIES = 50
_PAUSE_S = 0.0005

Result = TypeVar("Result")


class Follower:
    """Passes the latest state of each record of some kinds to `apply`, in change feed order.

    The first `catch_up` loads every record. A record may be a tombstone, or may have expired;
    expiry itself is not in the feed. If `apply` cannot decode a payload, the error names the
    record, and the cursor stays before it.
    """

    def __init__(
        self,
        store: Store,
        kinds: Collection[str],
        apply: Callable[[Record, float], None],
        prepare: Callable[[Sequence[Record], float], None] = lambda records, now_s: None,
    ) -> None:
        """`prepare` sees each page of records before `apply` does, to work on them together."""
        self._prepare = prepare
        self._store = store
        self._kinds = kinds
        self._apply = apply
        self._sequence = 0
        self.lock = threading.RLock()
        """The follower holds this lock while it applies records."""

    def catch_up(self, now_s: float) -> None:
        """Applies every write that was stored before this call."""
        while True:
            with self.lock:
                records = self._store.changes(self._sequence, _READ_AT_ONCE, self._kinds)
                self._prepare(records, now_s)
                for record in records:
                    try:
                        self._apply(record, now_s)
                    except DECODE_ERRORS as error:
                        raise damaged(record, error) from error
                    self._sequence = record.sequence
            if len(records) < _READ_AT_ONCE:
                return


def live_records(store: Store, kind: str, now_s: float) -> Iterator[Record]:
    after_id = ""
    while page := store.page(kind, after_id, _PAGE, now_s):
        yield from page
        after_id = page[-1].id


def until_unchanged(attempt: Callable[[], Result | None]) -> Result:
    """Repeats a read and a `write_if_unchanged`. `attempt` gives None if another writer won."""
    for _ in retries():
        if (result := attempt()) is not None:
            return result
    raise contended()


def retries() -> Iterator[None]:
    """Yields once for each attempt, with jittered linear backoff between attempts."""
    yield
    for retry in range(_TRIES - 1):
        time.sleep(random.uniform(0, retry * _PAUSE_S))
        yield


def contended() -> Exhausted:
    return Exhausted("CONTENDED", "too many calls are changing the same thing. Retry.")
