"""Counting the events whose response no process remembers."""

import threading
from collections.abc import Iterable

from shunlu.events.event import Event, Kind

# By then the process that answered has recorded the event again, with what it remembers.
_OTHERS_TIE_S = 10


class UntiedEvents:
    def __init__(self, *, is_shared: bool) -> None:
        self.count = 0
        self._patience_s = _OTHERS_TIE_S if is_shared else 0
        self._waiting_since_s: dict[tuple[str, str, Kind], float] = {}
        self._lock = threading.Lock()

    def add(self, event: Event, now_s: float) -> None:
        with self._lock:
            self._waiting_since_s.setdefault(_key(event), now_s)

    def discard_tied(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events if self._waiting_since_s else ():
                if event.topic:
                    self._waiting_since_s.pop(_key(event), None)

    def settle(self, now_s: float) -> None:
        with self._lock:
            waiting = self._waiting_since_s
            self._waiting_since_s = {
                key: since_s
                for key, since_s in waiting.items()
                if abs(now_s - since_s) < self._patience_s
            }
            self.count += len(waiting) - len(self._waiting_since_s)


def _key(event: Event) -> tuple[str, str, Kind]:
    return event.request_id, event.item_id, event.kind
