"""Takes responses and events, and sees that they reach the features and the logs."""

import math
from collections.abc import Sequence

from shunlu.errors import InvalidInput, ShunluError
from shunlu.events.event import Event
from shunlu.events.folder import LogFolder, LogSettings
from shunlu.events.journal import Journal
from shunlu.events.responses import Responses


class Recorder:
    def __init__(self, journal: Journal, folder: LogFolder, settings: LogSettings) -> None:
        self.journal = journal
        self.folder = folder
        self.responses = Responses()
        self._settings = settings
        self._flushed_s = -math.inf

    def record(
        self, events: Sequence[Event | ShunluError], now_s: float
    ) -> list[Event | ShunluError]:
        """Each as it was recorded, or why it was not. One with no topic is tied to no response."""
        tied = [each if isinstance(each, ShunluError) else self._tied(each) for each in events]
        self.journal.record([each for each in tied if isinstance(each, Event)], now_s)
        return tied

    def tidy(self, now_s: float) -> None:
        if abs(now_s - self._flushed_s) >= self._settings.write_every_s:
            try:
                self.flush(now_s)
            finally:
                self._flushed_s = now_s

    def compact(self, now_s: float) -> None:
        """A busy hour takes minutes to merge, so this may run beside `tidy`."""
        self.folder.prune(self._settings, now_s)
        # A flush that is under way may still add to the hour in which it began.
        self.folder.merge(max(min(self._flushed_s, now_s), 0))

    def flush(self, now_s: float) -> None:
        self.responses.flush(self.folder, now_s)
        self.journal.archive(self.folder, now_s)

    def _tied(self, event: Event) -> Event | ShunluError:
        if tied := self.responses.tie(event):
            return tied
        return InvalidInput("NOT_LISTED", f"{event.item_id!r} was not in that response.", "item_id")
