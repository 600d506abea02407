"""Deletes old hours of the logs, by age, by total size and by free disk space."""

import math
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from shunlu.events.folder import LogFolder, hour_of
from shunlu.events.settings import LogSettings
from shunlu.units import DAY_S

# A small disk would otherwise never have room for logs.
_MAX_FREE_SHARE = 0.1
# Time to read an experiment's report once it has stopped.
_KEPT_AFTER_HOLD_S = 7 * DAY_S


class Hold(NamedTuple):
    """A retention hold keeps the logs of a period, such as an experiment's."""

    start_s: float
    stop_s: float | None


class Retention:
    def __init__(self, folder: LogFolder, settings: LogSettings) -> None:
        self.evicted_bytes = 0
        """This counts the bytes that were deleted early, to free disk space."""
        self._folder = folder
        self._settings = settings

    def spare_bytes(self) -> float:
        """Returns the bytes left for logs. Half of `min_free_gb` is kept for the store."""
        free, wanted = self._room_bytes()
        return free - wanted / 2

    def is_short_of_room(self) -> bool:
        free, wanted = self._room_bytes()
        return free < wanted

    def prune(self, holds: Sequence[Hold], now_s: float) -> None:
        """Deletes the hours that are too old, and the oldest of those beyond `max_gb`."""
        recent = [h for h in holds if h.stop_s is None or now_s < h.stop_s + _KEPT_AFTER_HOLD_S]
        sizes = self._folder.sizes()
        excess = sum(sizes.values()) - self._settings.max_gb * 1e9
        oldest = hour_of(now_s - self._settings.keep_days * DAY_S)
        self._folder.delete(_oldest_hours(sizes, recent, excess, oldest))

    def evict(self, holds: Sequence[Hold]) -> None:
        """Deletes the oldest hours until the disk has `min_free_gb`."""
        (free, wanted), sizes = self._room_bytes(), self._folder.sizes()
        hours = _oldest_hours(sizes, [h for h in holds if h.stop_s is None], wanted - free)
        self._folder.delete(hours)
        self.evicted_bytes += sum(sizes[hour] for hour in hours)

    def _room_bytes(self) -> tuple[int, float]:
        """Returns the disk's free bytes, and how many should be free."""
        # An operator may have removed the logs to make room.
        self._folder.create()
        disk = shutil.disk_usage(self._folder.path)
        return disk.free, min(self._settings.min_free_gb * 1e9, _MAX_FREE_SHARE * disk.total)


def _oldest_hours(
    sizes: dict[str, int], holds: Sequence[Hold], excess_bytes: float, before: str = ""
) -> set[str]:
    # The hours after a hold stay too, since they have its late outcomes.
    held_from = hour_of(min((hold.start_s for hold in holds), default=math.inf))
    hours = set()
    for hour in sorted(sizes):
        if hour < held_from and (excess_bytes > 0 or hour < before):
            excess_bytes -= sizes[hour]
            hours.add(hour)
    return hours
