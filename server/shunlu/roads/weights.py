"""Chooses the weights on which a drive is planned: the map's own, dated bans and live speeds."""

import copy
import math
import threading
import time
from collections.abc import Callable

import numpy as np

from shunlu._native import check_deadline
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu.roads.streets import NO_SEGMENT

# The numbers of the schedules of dated bans that are in force.
Bans = frozenset[int]

NO_BANS: Bans = frozenset()
# That is one for each day that a regular route is matched ahead, at the most.
_MAX_WEIGHTS = 32
_IDLE_S = 3600
# Customization takes about this long in a city: too long for a call that was meant to be short.
_CUSTOMIZING_S = 0.1


class WeightSelector:
    """Holds one state of live traffic. It never changes, so a search sees one set of speeds."""

    def __init__(self, roads: Roads, live_horizon_s: float = 0) -> None:
        self.roads = roads
        self.live_horizon_s = live_horizon_s
        self.live_speeds: LiveSpeeds | None = None
        self._live_factor = 0.0
        self.has_dated_bans = len(roads.streets.banned) > 0
        self._dated, self._live = _WeightsCache(), _WeightsCache()

    @property
    def has_only_own_weights(self) -> bool:
        return self.live_speeds is None and not self.has_dated_bans

    def with_live_speeds(self, speeds: LiveSpeeds | None, now_s: float) -> "WeightSelector":
        """Returns one whose routes are the fastest in the present hour: this one, if they are."""
        varies = speeds and speeds.has_open_roads and not self.roads.has_one_factor
        live_factor = self.roads.traffic_factor(now_s) if varies else 0
        if speeds is self.live_speeds and live_factor == self._live_factor:
            return self
        after = copy.copy(self)
        after.live_speeds, after._live_factor, after._live = speeds, live_factor, _WeightsCache()
        return after

    def bans_on(self, departure_s: float, arrival_on: Callable[[Roads], float]) -> Bans:
        """Returns the bans of the dates that a drive meets. Going round them may add a date."""
        if not self.has_dated_bans:
            return NO_BANS
        in_force = self.roads.dated_bans.in_force
        bans = in_force(departure_s, departure_s)
        while not (met := in_force(departure_s, arrival_on(self.without_live(bans)))) <= bans:
            bans |= met
        return bans

    def select(self, bans: Bans, departure_s: float, now_s: float) -> Roads:
        """Returns the roads for a drive. One that leaves soon has the live speeds."""
        is_soon = now_s - self.live_horizon_s <= departure_s < self.live_before_s(now_s)
        if self.live_speeds is None or not is_soon:
            return self.without_live(bans)
        return self._live.get(bans, lambda: self._customized(bans, self.live_speeds))

    def without_live(self, bans: Bans) -> Roads:
        return self._dated.get(bans, lambda: self._customized(bans, None)) if bans else self.roads

    def live_before_s(self, now_s: float) -> float:
        return math.floor(now_s + self.live_horizon_s) + 1

    def departure_periods(self, now_s: float) -> list[tuple[float, float]]:
        """Cuts all time into periods whose departures share their weights, given their bans."""
        if self.live_speeds is None:
            return [(-math.inf, math.inf)]
        end_s = self.live_before_s(now_s)
        return [(-math.inf, end_s), (end_s, math.inf)]

    def forget_idle(self) -> None:
        self._dated.forget_idle()
        self._live.forget_idle()

    def _customized(self, bans: Bans, live: LiveSpeeds | None) -> Roads:
        streets = self.roads.streets
        banned = streets.banned[np.isin(streets.ban_schedule, list(bans))]
        is_turn = banned[:, 1] != NO_SEGMENT
        closed = np.unique(banned[~is_turn, 0])
        speeds = LiveSpeeds(closed, np.full(len(closed), math.inf), np.ones(len(closed)))
        if live:
            speeds = _joined(speeds, live)
        # The hour's factor multiplies every weight, so it is taken out of what was measured.
        live_factor = self._live_factor if live else 0
        factor = live_factor or self.roads.manifest.hour_factors[0]
        # A measured speed includes the queues, so its turns take their free-flow times.
        free_flow = 1 / self.roads.traffic.turn_factor[speeds.segments]
        columns = speeds.measured_share, speeds.measured_s / factor, free_flow / factor
        changed = self.roads.map.with_changes(
            segments=speeds.segments,
            measurements=np.column_stack(columns),
            closed_turns=banned[is_turn],
            live_factor=live_factor,
        )
        return self.roads.on(changed, live_factor)


def _joined(first: LiveSpeeds, second: LiveSpeeds) -> LiveSpeeds:
    """Where both have a segment, the first wins."""
    segments, kept = np.unique(np.r_[first.segments, second.segments], return_index=True)
    return LiveSpeeds(
        segments,
        np.r_[first.measured_s, second.measured_s][kept],
        np.r_[first.measured_share, second.measured_share][kept],
    )


class _WeightsCache:
    """Keeps the weights that were used last. Reading one never waits for the making of another."""

    def __init__(self) -> None:
        self._weights: dict[Bans, Roads] = {}
        self._used_s: dict[Bans, float] = {}
        self._making = threading.Lock()

    def get(self, key: Bans, make: Callable[[], Roads]) -> Roads:
        self._used_s[key] = time.monotonic()
        if found := self._weights.get(key):
            return found
        check_deadline(ahead_s=_CUSTOMIZING_S)
        with self._making:
            made = self._weights[key] = self._weights.get(key) or make()
        self.forget_idle()
        return made

    def forget_idle(self) -> None:
        latest = sorted(self._used_s.copy().items(), key=lambda each: -each[1])
        for number, (key, used_s) in enumerate(latest):
            if number >= _MAX_WEIGHTS or used_s < time.monotonic() - _IDLE_S:
                self._weights.pop(key, None)
                self._used_s.pop(key, None)
