"""Takes responses and events, and sees that they reach the features and the logs."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext

from shunlu.errors import InvalidInput, ShunluError
from shunlu.events.event import Event
from shunlu.events.folder import LogFolder, LogSettings
from shunlu.events.journal import Journal
from shunlu.events.responses import Responses

# Long enough for another process to finish a flush, even by a clock that is a little behind.
_OTHERS_FLUSH_S = 300


class Recorder:
    def __init__(self, journal: Journal, folder: LogFolder, settings: LogSettings) -> None:
        self.journal = journal
        self.folder = folder
        self.responses = Responses()
        self._settings = settings
        self._flushed_s = -math.inf
        self._tied_here: deque[Event] = deque()
        if journal.is_shared:
            journal.on_events = self._tie_for_others

    def catch_up(self, now_s: float) -> None:
        self.journal.catch_up()

    def record(
        self, events: Sequence[Event | ShunluError], now_s: float
    ) -> list[Event | ShunluError]:
        """Each as it was recorded, or why it was not. One with no topic is tied to no response."""
        tied = [each if isinstance(each, ShunluError) else self._tied(each) for each in events]
        self.journal.record([each for each in tied if isinstance(each, Event)], now_s)
        return tied

    def record_for_others(self, now_s: float) -> None:
        """Only the process that answered knows a response, so it records its events once more."""
        if events := list(self._tied_here.copy()):
            self.journal.record(events, now_s)
            for _ in events:
                self._tied_here.popleft()

    def tidy(self, now_s: float) -> None:
        if abs(now_s - self._flushed_s) >= self._settings.write_every_s:
            try:
                self.flush(now_s)
            finally:
                self._flushed_s = now_s

    def compact(self, now_s: float) -> None:
        """A busy hour takes minutes to merge, so this may run beside `tidy`."""
        # A flush that is under way may still add to the hour in which it began.
        is_shared = self.journal.is_shared
        quiet_s = min(self._flushed_s, now_s) - _OTHERS_FLUSH_S * is_shared
        with self.folder.turn_to_compact() if is_shared else nullcontext(True) as is_ours:
            if is_ours:
                self.folder.prune(self._settings, now_s)
                self.folder.merge(max(quiet_s, 0))

    def flush(self, now_s: float) -> None:
        self.responses.flush(self.folder, now_s)
        self.journal.archive(self.folder, now_s)

    def _tie_for_others(self, events: Sequence[Event]) -> None:
        tied = (self.responses.tie(each) for each in events if not each.topic)
        self._tied_here.extend(each for each in tied if each and each.topic)

    def _tied(self, event: Event) -> Event | ShunluError:
        if tied := self.responses.tie(event):
            return tied
        return InvalidInput("NOT_LISTED", f"{event.item_id!r} was not in that response.", "item_id")
