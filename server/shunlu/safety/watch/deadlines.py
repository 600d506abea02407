"""Queues trips by their next deadline, so that maintenance never scans them all."""

import heapq
import math
import threading

import msgspec

from shunlu.safety.settings import WatchSettings


class Timers(msgspec.Struct, frozen=True, array_like=True, gc=False):
    active_s: float
    """A call last brought new data at this time, by the server's clock."""
    heard_s: float | None
    """A call last brought a newer driver's point at this time. It is None if overdue or paused."""
    waiting_s: float | None
    """Alerts have been held back for a late batch since this time."""
    grace_s: float = 0.0
    """A tunnel, or the phone's own rate, explains this much more silence than `lost_signal_s`."""


class DeadlineQueue:
    def __init__(self, settings: WatchSettings, now_s: float) -> None:
        self._settings = settings
        self.listening_since_s = now_s
        """Silence counts from this time, since the server's downtime is no phone's fault."""
        self._timers: dict[str, Timers] = {}
        # A postponed trip keeps its heap entry, and is queued again when that entry comes up.
        self._heap: list[tuple[float, str]] = []
        self._queued_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._timers)

    def silent_at_s(self, timers: Timers) -> float:
        if timers.heard_s is None:
            return math.inf
        limit_s = self._settings.lost_signal_s + timers.grace_s
        return max(timers.heard_s, self.listening_since_s) + limit_s

    def expires_at_s(self, timers: Timers) -> float:
        return timers.active_s + self._settings.expire_after_s

    def due_s(self, timers: Timers) -> float:
        waiting_s = math.inf if timers.waiting_s is None else timers.waiting_s
        decided_s = waiting_s + self._settings.patience_s
        return min(self.silent_at_s(timers), self.expires_at_s(timers), decided_s)

    def put(self, id: str, timers: Timers) -> None:
        due_s = self.due_s(timers)
        with self._lock:
            self._timers[id] = timers
            if due_s < self._queued_s.get(id, math.inf):
                self._queue(id, due_s)

    def drop(self, id: str) -> None:
        with self._lock:
            self._timers.pop(id, None)
            self._queued_s.pop(id, None)

    def due(self, now_s: float, limit: int) -> list[str]:
        """Returns due trips. They stay due until put or dropped, so a failed round loses none."""
        due: list[str] = []
        while len(due) < limit:
            with self._lock:
                if not self._heap or self._heap[0][0] > now_s:
                    break
                queued_s, id = heapq.heappop(self._heap)
                if self._queued_s.get(id) == queued_s:
                    due_s = self.due_s(self._timers[id])
                    if due_s <= now_s:
                        due.append(id)
                    self._queue(id, max(due_s, math.nextafter(now_s, math.inf)))
        return due

    def _queue(self, id: str, due_s: float) -> None:
        self._queued_s[id] = due_s
        heapq.heappush(self._heap, (due_s, id))
