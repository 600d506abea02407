"""Counts the events that no process could join to a response, which the metrics call untied."""

import threading
from collections.abc import Iterable

from shunlu.events.event import Event, Kind

# By then the process that answered has recorded the event again, joined to its response.
_GRACE_S = 10


class UnjoinedEvents:
    def __init__(self, *, is_shared: bool) -> None:
        self.count = 0
        self._grace_s = _GRACE_S if is_shared else 0
        self._waiting_since_s: dict[tuple[str, str, Kind], float] = {}
        self._lock = threading.Lock()

    def add(self, event: Event, now_s: float) -> None:
        with self._lock:
            self._waiting_since_s.setdefault(_key(event), now_s)

    def discard_joined(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events if self._waiting_since_s else ():
                if event.topic:
                    self._waiting_since_s.pop(_key(event), None)

    def count_overdue(self, now_s: float) -> None:
        with self._lock:
            waiting = self._waiting_since_s
            self._waiting_since_s = {
                key: since_s
                for key, since_s in waiting.items()
                if abs(now_s - since_s) < self._grace_s
            }
            self.count += len(waiting) - len(self._waiting_since_s)


def _key(event: Event) -> tuple[str, str, Kind]:
    return event.request_id, event.item_id, event.kind
