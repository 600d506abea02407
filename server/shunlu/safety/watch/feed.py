"""Buffers the latest alert events. Each subscriber reads at its own pace and blocks no one."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from shunlu.safety.watch.alerts import Alert

BACKLOG = 10_000
_READ_AT_ONCE = 100


class AlertEvent(NamedTuple):
    alert: Alert
    is_withdrawn: bool


def events_between(before: Sequence[Alert], after: Sequence[Alert]) -> list[AlertEvent]:
    if not (before or after):
        return []
    were, are = {alert.id for alert in before}, {alert.id for alert in after}
    withdrawn = [AlertEvent(alert, True) for alert in before if alert.id not in are]
    return withdrawn + [AlertEvent(alert, False) for alert in after if alert.id not in were]


class AlertFeed:
    def __init__(self, cursor: int) -> None:
        self.cursor = cursor
        """This is the cursor of the latest event."""
        self._before_first = cursor
        self._events: deque[tuple[int, AlertEvent]] = deque()
        self.count: Callable[[Sequence[AlertEvent]], None] = lambda _: None
        """This counts only this process's events, so that the metrics of several add up."""
        self._listeners: set[Callable[[], object]] = set()
        self._lock = threading.RLock()

    def publish(self, events: Sequence[AlertEvent]) -> None:
        """Appends the events under the next cursors."""
        with self._lock:
            for event in events:
                self.put(self.cursor + 1, event)

    def put(self, cursor: int, event: AlertEvent) -> None:
        """The cursor must be higher than the last one."""
        with self._lock:
            self._events.append((cursor, event))
            self.cursor = cursor
            if len(self._events) > BACKLOG:
                self._before_first, _ = self._events.popleft()
            for wake in self._listeners:
                wake()

    def after(self, cursor: int) -> tuple[int, list[tuple[int, AlertEvent]]]:
        """Returns the cursor to resume from, which differs if events were lost, and the next
        events.
        """
        with self._lock:
            if not (self._events and self._events[0][0] <= cursor <= self.cursor):
                cursor = self._before_first
            unread = list(takewhile(lambda each: each[0] > cursor, reversed(self._events)))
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
