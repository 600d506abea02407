"""Decides how long a phone may be silent or frozen, from its own rate and the map's tunnels."""

from dataclasses import dataclass

import numpy as np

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

    def latest(self) -> Episode:
        """Returns the silence since the driver's newest point, with the time at which it is due."""
        points = self.trip.points
        heard_ms = int(points["ms"][points["phone"] == DRIVER].max(initial=0))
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

    def _may_be_clock(self, gap: Episode) -> bool:
        """A late first fix looks like a clock that is ahead, unless the server saw the silence."""
        if gap.start_ms or gap.end_ms > 1000 * MAX_OFFSET_S or self._index(DRIVER, 0) >= 0:
            return False
        seen = (AlertKind.LOST_SIGNAL, self.trip.zero_s)
        return all((alert.kind, alert.start_s) != seen for alert in self.trip.alerts)

    def _was_stand(self, gap: Episode) -> bool:
        """A phone that reports by distance, and goes on from where it was, has only stood."""
        last = self._index(DRIVER, gap.start_ms)
        has_ends = last >= 0 and gap.end_ms != ONGOING
        return has_ends and sampling_around(self.trip.points, self.fixes, last)[1]

    def _limit_ms(self, heard_ms: int) -> int:
        settings = self.settings
        limit_s = settings.lost_signal_s
        if (last := self._index(DRIVER, heard_ms)) >= 0:
            every_s, is_by_distance = sampling_around(self.trip.points, self.fixes, last)
            own_s = max(_MISSED_FIXES * every_s, settings.stand_s if is_by_distance else 0)
            limit_s = max(limit_s, min(own_s, settings.stand_in_jam_s), self._tunnel_limit_s(last))
        return round(1000 * limit_s)

    def _thaw_due_ms(self, phone: int, ms: int) -> int:
        """Some phones repeat their last fix in a tunnel, where others fall silent."""
        if (first := frozen_since(self.trip.points, self._index(phone, ms))) < 0:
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
            within_s = sampling_around(trip.points, self.fixes, last)[0] + _PORTAL_SLACK_S
            fixes = unpacked(latest, point["phone"], trip.zero_s)
            cache[key] = tunnel_drive_s(self.roads, fixes, leg, within_s)
        return cache[key] and _TUNNEL_FACTOR * cache[key] + self.settings.lost_signal_s

    def _index(self, phone: int, ms: int) -> int:
        """Finds the phone's last point up to that time, or gives -1."""
        points = self.trip.points
        return int(
            np.flatnonzero((points["phone"] == phone) & (points["ms"] <= ms)).max(initial=-1)
        )

    def _window_at(self, ms: int) -> int:
        return int(self.windows["ms"].searchsorted(ms, "right")) - 1
