"""The latest news of alerts. Each subscriber reads it at its own pace, and holds up no one."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from shunlu.safety.stored import version_at
from shunlu.safety.watch.alerts import Alert, Kind

BACKLOG = 10_000
_READ_AT_ONCE = 100


class Notice(NamedTuple):
    alert: Alert
    is_withdrawn: bool


class Feed:
    def __init__(self, standing: Iterable[Alert], now_s: float) -> None:
        """`standing` are an earlier run's alerts, for the subscribers that resume."""
        # From the clock, so that the cursors of an earlier run are lower than any of this one.
        self.cursor = version_at(now_s)
        self._notices: deque[Notice] = deque(maxlen=BACKLOG)
        for alert in standing:
            self._add(alert, is_withdrawn=False)
        self.raised, self.withdrawn = Counter[Kind](), Counter[Kind]()
        self._listeners: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def publish(self, raised: Sequence[Alert], withdrawn: Sequence[Alert]) -> None:
        with self._lock:
            for alert in withdrawn:
                self._add(alert, is_withdrawn=True)
                self.withdrawn[alert.kind] += 1
            for alert in raised:
                self._add(alert, is_withdrawn=False)
                self.raised[alert.kind] += 1
            for wake in self._listeners:
                wake()

    def after(self, cursor: int) -> tuple[int, list[Notice]]:
        """The next few, and the cursor that they follow, which is another if some are lost."""
        with self._lock:
            earliest = self.cursor - len(self._notices)
            cursor = cursor if earliest <= cursor <= self.cursor else earliest
            unread = list(islice(reversed(self._notices), self.cursor - cursor))
        return cursor, unread[: -_READ_AT_ONCE - 1 : -1]

    @contextmanager
    def listening(self, wake: Callable[[], object]) -> Iterator[None]:
        """`wake` is called on the publisher's thread, and must not wait."""
        with self._lock:
            self._listeners.add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(wake)

    def _add(self, alert: Alert, *, is_withdrawn: bool) -> None:
        self.cursor += 1
        self._notices.append(Notice(alert, is_withdrawn))
