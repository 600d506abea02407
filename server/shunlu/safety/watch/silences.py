"""Decides how long a phone may be silent or frozen, from its own rate and the map's tunnels."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.network import Roads
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.alerts import AlertKind
from shunlu.safety.watch.clocks import MAX_OFFSET_S
from shunlu.safety.watch.episodes import Episode
from shunlu.safety.watch.measuring import place_of
from shunlu.safety.watch.points import unpacked
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.safety.watch.tunnels import tunnel_drive_s
from shunlu_kernels.trace_episodes import ABNORMAL_STOP, LOST_SIGNAL, ONGOING, PHONES_APART
from shunlu_kernels.trace_points import DRIVER, Rows
from shunlu_kernels.trace_sampling import frozen_since, sampling_around
from shunlu_kernels.trace_stands import DRIVEN_OFF_RADII, is_planned

_TUNNEL_FACTOR = 1.5
_MISSED_FIXES = 3
_MATCHED_FIXES = 4
# The map's time to a tunnel may be this much longer than the car's.
_PORTAL_SLACK_S = 15


@dataclass(frozen=True)
class Silences:
    trip: WatchedTrip
    fixes: Rows
    windows: Rows
    roads: Roads | None
    settings: WatchSettings
    _by_phone: dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]] = field(default_factory=dict)

    def latest(self) -> Episode:
        """Returns the silence since the driver's newest point, with the time at which it is due."""
        heard_ms = int(self._own(DRIVER)[1].max(initial=0))
        due_ms = heard_ms + self._limit_ms(heard_ms)
        return Episode(LOST_SIGNAL, DRIVER, heard_ms, due_ms, ONGOING, self._window_at(heard_ms))

    def unexplained(self, episode: Episode) -> Episode | None:
        """Puts off the episode's alert for as long as it is explained, which may be to its end."""
        if episode.kind == LOST_SIGNAL:
            if self._may_be_clock(episode) or self._was_stand(episode):
                return None
            due_ms = episode.start_ms + self._limit_ms(episode.start_ms)
        elif episode.kind == ABNORMAL_STOP:
            due_ms = self._thaw_due_ms(self.windows[episode.window]["phone"], episode.alert_ms)
        elif episode.kind == PHONES_APART:
            due_ms = max(self._thaw_due_ms(x, episode.alert_ms) for x in (DRIVER, episode.phone))
        else:
            return episode
        if due_ms <= episode.alert_ms:
            return episode
        if due_ms >= min(episode.end_ms, self.trip.points["ms"][-1]):
            return None
        window = episode.window if episode.kind == LOST_SIGNAL else self._window_at(due_ms)
        return episode._replace(alert_ms=due_ms, window=window)

    def long_stand(self, gap: Episode) -> Episode | None:
        """Returns the abnormal stop in a gap, which the windows at its ends may be too far to show.

        So few fixes cannot rule out a jam.
        """
        due_ms = gap.start_ms + round(1000 * self.settings.stand_in_jam_s)
        if gap.kind != LOST_SIGNAL or gap.end_ms < due_ms or gap.window < 0:
            return None
        if not self._was_stand(gap):
            return None
        fix = self.fixes[self._index(DRIVER, gap.start_ms)]
        span = self.windows[gap.window : self._window_at(gap.end_ms) + 1]
        radius_m = float(self.settings.stop_radius_m)
        if is_planned(span, self.trip.stop_rows(), fix["x"], fix["y"], radius_m):
            return None
        return gap._replace(kind=ABNORMAL_STOP, alert_ms=due_ms)

    def _may_be_clock(self, gap: Episode) -> bool:
        """A late first fix looks like a clock that is ahead, unless the server saw the silence."""
        if gap.start_ms or gap.end_ms > 1000 * MAX_OFFSET_S or self._index(DRIVER, 0) >= 0:
            return False
        seen = (AlertKind.LOST_SIGNAL, self.trip.zero_s)
        return all((alert.kind, alert.start_s) != seen for alert in self.trip.alerts)

    def _was_stand(self, gap: Episode) -> bool:
        """A phone that reports by distance, and goes on from where it was, has only stood."""
        last = self._index(DRIVER, gap.start_ms)
        if last < 0 or gap.end_ms == ONGOING or not self._sampling(last)[1]:
            return False
        before, after = self.fixes[last], self.fixes[self._index(DRIVER, gap.end_ms)]
        moved_m = math.hypot(after["x"] - before["x"], after["y"] - before["y"])
        return moved_m <= DRIVEN_OFF_RADII * self.settings.stand_radius_m

    def _limit_ms(self, heard_ms: int) -> int:
        settings = self.settings
        limit_s = settings.lost_signal_s
        if (last := self._index(DRIVER, heard_ms)) >= 0:
            every_s, is_by_distance = self._sampling(last)
            own_s = max(_MISSED_FIXES * every_s, settings.stand_s if is_by_distance else 0)
            limit_s = max(limit_s, min(own_s, settings.stand_in_jam_s), self._tunnel_limit_s(last))
        return round(1000 * limit_s)

    def _thaw_due_ms(self, phone: int, ms: int) -> int:
        """Some phones repeat their last fix in a tunnel, where others fall silent."""
        last = self._index(phone, ms)
        # The first fixes after the tunnel look like jumps, so the frozen one still counts.
        while last >= 0 and self.fixes[last]["is_jump"]:
            last = self._index(phone, self.trip.points[last]["ms"] - 1)
        if (first := frozen_since(self.trip.points, last)) < 0:
            return -ONGOING
        return int(self.trip.points["ms"][first]) + round(1000 * self._tunnel_limit_s(first))

    def _tunnel_limit_s(self, last: int) -> float:
        """Returns the silence that a tunnel explains after this point, or 0 if there is none."""
        trip, point = self.trip, self.trip.points[last]
        if not self.roads or (k := self._window_at(point["ms"])) < 0:
            return 0
        trip.tunnel_drives_s = cache = trip.tunnel_drives_s or {}
        if (key := (*point.item(), int(self.windows[k]["stop"]))) not in cache:
            is_used = (trip.points["phone"] == point["phone"]) & ~self.fixes["is_jump"]
            latest = trip.points[np.flatnonzero(is_used[: last + 1])[-_MATCHED_FIXES:]]
            window = self.windows[k]
            leg = place_of(self.windows[window["leg_start"]]), trip.stops[window["stop"]].place
            within_s = self._sampling(last)[0] + _PORTAL_SLACK_S
            fixes = unpacked(latest, point["phone"], trip.zero_s)
            cache[key] = tunnel_drive_s(self.roads, fixes, leg, within_s)
        return cache[key] and _TUNNEL_FACTOR * cache[key] + self.settings.lost_signal_s

    def _sampling(self, last: int) -> tuple[float, bool]:
        own, _ = self._own(self.trip.points[last]["phone"])
        return sampling_around(self.trip.points, self.fixes, own, last)

    def _own(self, phone: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the indices and times of a phone's points, so that no gap scans the trip."""
        if phone not in self._by_phone:
            own = np.flatnonzero(self.trip.points["phone"] == phone)
            self._by_phone[phone] = own, self.trip.points["ms"][own].astype(np.int64)
        return self._by_phone[phone]

    def _index(self, phone: int, ms: int) -> int:
        """Finds the phone's last point up to that time, or gives -1."""
        own, times_ms = self._own(phone)
        count = times_ms.searchsorted(ms, "right")
        return int(own[count - 1]) if count else -1

    @cached_property
    def _windows_ms(self) -> NDArray[np.int64]:
        return np.ascontiguousarray(self.windows["ms"])

    def _window_at(self, ms: int) -> int:
        return int(self._windows_ms.searchsorted(ms, "right")) - 1
