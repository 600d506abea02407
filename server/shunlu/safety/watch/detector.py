"""Detects the alerts of a trip, for the server and for `shunlu safety scan`."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.roads.network import Roads
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.deviation import DeviationModel, candidate_windows, feature_rows
from shunlu.safety.watch.episodes import KINDS, Episode, alert_of
from shunlu.safety.watch.measuring import measure
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_episodes import LOST_SIGNAL, ONGOING, Limits, episodes
from shunlu_kernels.trace_points import DRIVER, UNCHANGED, Rows
from shunlu_kernels.trace_scores import CLEARED, FLAGGED, score, still_valid
from shunlu_kernels.trace_windows import build_windows

OFF_MAP, MODEL_FAILED = "OFF_MAP", "MODEL_FAILED"


class Detection(NamedTuple):
    windows: Rows
    fallbacks: list[str]
    is_waiting: bool
    """Some alerts are held back, because a late batch may yet fill a gap in the points."""


class AlertDetector:
    def __init__(self, settings: WatchSettings) -> None:
        self._stop_radius_m = float(settings.stop_radius_m)
        self._limits = Limits(
            settings.deviation_score_s,
            settings.stand_s,
            settings.stand_in_jam_s,
            settings.stand_radius_m,
            settings.apart_m,
            settings.apart_s,
            settings.lost_signal_s,
        )
        self._values = tuple(map(float, self._limits))

    def detect(
        self,
        trip: WatchedTrip,
        roads: Roads | None,
        model: DeviationModel | None,
        *,
        may_wait: bool,
    ) -> Detection:
        """Updates the trip's alerts. Only new windows are routed on the map and scored."""
        centre, fallbacks = centre_of(trip.plans), []
        fixes, windows = build_windows(trip.points, trip.stop_rows(), centre, self._stop_radius_m)
        trip.measures, first = still_valid(trip.measures, windows, trip.changed_ms)
        if first < len(windows):
            if not measure(trip, windows, first, roads) and roads:
                fallbacks.append(OFF_MAP)
            if model and not _apply_model(model, trip, windows, first):
                fallbacks.append(MODEL_FAILED)

        rows = episodes(trip.points, fixes, windows, trip.measures, self._values)
        found = list(map(Episode._make, rows))
        if trip.is_silent and not any(each.is_silence for each in found):
            silence = self._silence(trip, windows)
            if trip.time_s(silence.alert_ms) <= (trip.paused_s or math.inf):
                found.append(silence)
        has_any = bool(found or trip.alerts)
        is_waiting = has_any and self._reconcile(trip, found, windows, model, may_wait)
        trip.changed_ms = UNCHANGED
        return Detection(windows, fallbacks, is_waiting)

    def _silence(self, trip: WatchedTrip, windows: Rows) -> Episode:
        heard_ms = int(trip.points["ms"][trip.points["phone"] == DRIVER].max(initial=0))
        alert_ms = heard_ms + int(1000 * self._limits.lost_signal_s)
        window = int((windows["ms"] <= heard_ms).sum()) - 1
        return Episode(LOST_SIGNAL, DRIVER, heard_ms, alert_ms, ONGOING, window)

    def _reconcile(
        self,
        trip: WatchedTrip,
        found: list[Episode],
        windows: Rows,
        model: DeviationModel | None,
        may_wait: bool,
    ) -> bool:
        """Matches episodes to the alerts that they overlap, and withdraws the other alerts.

        Returns whether any alert is held back.
        """
        unmatched, alerts, gap_ms = list(trip.alerts), [], math.inf
        for episode in sorted(found, key=lambda each: (each.alert_ms, each.kind, each.start_ms)):
            known = next((each for each in unmatched if _overlaps(trip, each, episode)), None)
            if known is None:
                # If the timestamps have a gap although reports kept arriving, a batch is probably
                # late.
                is_seen = trip.is_silent and episode.is_silence
                if may_wait and episode.kind == LOST_SIGNAL and not is_seen:
                    gap_ms = min(gap_ms, episode.start_ms)
                if episode.alert_ms < gap_ms:
                    trip.raised += 1
                    id = f"{trip.id}/{trip.raised}-{KINDS[episode.kind]}"
                    alerts.append(alert_of(id, trip, episode, windows, self._limits, model))
                continue
            unmatched.remove(known)
            times_s = trip.time_s(episode.start_ms), trip.time_s(episode.alert_ms)
            if episode.alert_ms < trip.changed_ms and times_s == (known.start_s, known.time_s):
                alerts.append(replace(known, end_s=episode.end_s(trip)))
            else:
                alerts.append(alert_of(known.id, trip, episode, windows, self._limits, model))
        trip.alerts = tuple(alerts)
        return gap_ms < math.inf


def _apply_model(model: DeviationModel, trip: WatchedTrip, windows: Rows, first: int) -> bool:
    """Returns False if the model failed, which leaves these windows to the rules."""
    scores = score(windows, trip.measures)
    log_odds: list[float] = []
    if candidates := candidate_windows(scores, first):
        rows = feature_rows(trip, windows, scores, candidates)
        try:
            log_odds = model.log_odds(rows)
        except InvalidInput:
            return False
        model.monitor.observe(rows)
    verdicts = trip.measures["verdict"]
    verdicts[first:] = CLEARED
    for k, each in zip(candidates, log_odds, strict=True):
        if each >= model.threshold:
            verdicts[k] = FLAGGED
    return True


def _overlaps(trip: WatchedTrip, alert: Alert, episode: Episode) -> bool:
    return (
        (alert.kind, alert.rider_id) == (KINDS[episode.kind], episode.rider_id(trip))
        and alert.start_s < (episode.end_s(trip) or math.inf)
        and trip.time_s(episode.start_ms) < (alert.end_s or math.inf)
    )
