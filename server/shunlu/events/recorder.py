"""Joins events to their responses, and routes both to the real-time features and the logs."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from shunlu.errors import InvalidInput, ShunluError
from shunlu.events.event import Event
from shunlu.events.folder import LogFolder
from shunlu.events.journal import Journal
from shunlu.events.responses import ResponseBuffer
from shunlu.events.retention import Hold, Retention
from shunlu.events.settings import LogSettings
from shunlu.events.unjoined import UnjoinedEvents

# Long enough for another process to finish a flush, even by a clock that is a little behind.
_OTHERS_FLUSH_S = 300


class Recorder:
    def __init__(
        self,
        journal: Journal,
        folder: LogFolder,
        settings: LogSettings,
        holds: Callable[[float], Sequence[Hold]],
    ) -> None:
        self.journal = journal
        self.folder = folder
        self.responses = ResponseBuffer(settings.remember_mb * 1e6)
        self.retention = Retention(folder, settings)
        self.unjoined = UnjoinedEvents(is_shared=journal.is_shared)
        self._settings = settings
        self._holds = holds
        self._flushed_s = -math.inf
        self._joined_for_others: deque[Event] = deque()
        self._compacting = threading.Lock()
        if journal.is_shared:
            journal.on_events = self._join_for_others

    def catch_up(self, now_s: float) -> None:
        self.journal.catch_up()

    def join(self, event: Event, now_s: float) -> Event | None:
        """Joins the event to its response, and counts it if that response is not cached."""
        joined = self.responses.join(event)
        if joined and not joined.topic:
            self.unjoined.add(joined, now_s)
        return joined

    def record(
        self, events: Sequence[Event | ShunluError], now_s: float
    ) -> list[Event | ShunluError]:
        """Returns each event as recorded, or its error. A cache miss leaves the topic empty."""
        joined = [
            each if isinstance(each, ShunluError) else self.join(each, now_s) or _not_listed(each)
            for each in events
        ]
        self.journal.record([each for each in joined if isinstance(each, Event)], now_s)
        return joined

    def record_for_others(self, now_s: float) -> None:
        """Records joined copies of events that other processes received for our responses."""
        if events := list(self._joined_for_others.copy()):
            self.journal.record(events, now_s)
            for _ in events:
                self._joined_for_others.popleft()

    def maintain(self, now_s: float) -> None:
        if abs(now_s - self._flushed_s) >= self._settings.write_every_s:
            try:
                self.flush(now_s)
            finally:
                self._flushed_s = now_s

    def make_room(self, now_s: float) -> None:
        if self.retention.is_short_of_room():
            with self._compaction_lease() as is_ours:
                if is_ours:
                    self.retention.evict(self._holds(now_s))

    def compact(self, now_s: float) -> None:
        """Applies retention and merges finished hours. This is slow, and runs beside `maintain`."""
        # A flush that is under way may still add to the hour in which it began.
        quiet_s = min(self._flushed_s, now_s) - (_OTHERS_FLUSH_S if self.journal.is_shared else 0)
        with self._compaction_lease() as is_ours:
            if is_ours:
                self.retention.prune(self._holds(now_s), now_s)
                self.folder.merge(quiet_s, self.retention.spare_bytes())

    def flush(self, now_s: float) -> None:
        if self.retention.spare_bytes() >= 0:
            self.responses.flush(self.folder, now_s)
            self.journal.archive(self.folder, now_s)
        else:
            self.responses.drop()
            self.journal.drop_old(now_s)

    @contextmanager
    def _compaction_lease(self) -> Iterator[bool]:
        if not self._compacting.acquire(blocking=False):
            yield False
            return
        try:
            is_shared = self.journal.is_shared
            with self.folder.compaction_lease() if is_shared else nullcontext(True) as is_ours:
                yield is_ours
        finally:
            self._compacting.release()

    def _join_for_others(self, events: Sequence[Event]) -> None:
        self.unjoined.discard_joined(events)
        joined = (self.responses.join(each) for each in events if not each.topic)
        self._joined_for_others.extend(each for each in joined if each and each.topic)


def _not_listed(event: Event) -> InvalidInput:
    return InvalidInput("NOT_LISTED", f"{event.item_id!r} was not in that response.", "item_id")
