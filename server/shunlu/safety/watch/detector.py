"""Detects the alerts of a trip, for the server and for `shunlu safety scan`."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.roads.network import Roads
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.clocks import align_riders
from shunlu.safety.watch.deviation import DeviationModel, candidate_windows, feature_rows
from shunlu.safety.watch.distress import distress_alerts
from shunlu.safety.watch.episodes import KINDS, Episode, alert_of
from shunlu.safety.watch.measuring import measure
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.silences import Silences
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_episodes import ABNORMAL_STOP, LOST_SIGNAL, Limits, episodes
from shunlu_kernels.trace_points import UNCHANGED, Rows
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
        self._settings = settings
        self._stop_radius_m = float(settings.stop_radius_m)
        self._limits = Limits(
            settings.deviation_score_s,
            settings.stand_s,
            settings.stand_in_jam_s,
            settings.stand_radius_m,
            settings.stop_radius_m,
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
        if not trip.is_aligned:
            align_riders(trip)
        (fixes, windows), fallbacks = self._windows(trip), []
        trip.measures, first = still_valid(trip.measures, windows, trip.changed_ms)
        if first < len(windows):
            if not measure(trip, windows, first, roads) and roads:
                fallbacks.append(OFF_MAP)
            if model and not _apply_model(model, trip, windows, first):
                fallbacks.append(MODEL_FAILED)

        rows = episodes(trip.points, fixes, windows, trip.measures, trip.stop_rows(), self._values)
        said, is_waiting = trip.conversation, False
        if rows or trip.is_silent or trip.alerts or said.messages or said.calls:
            silences = Silences(trip, fixes, windows, roads, self._settings)
            found = _unexplained(trip, list(map(Episode._make, rows)), silences)
            distress = distress_alerts(trip, windows)
            alerts, is_waiting = self._reconcile(trip, found, windows, model, may_wait)
            trip.alerts = tuple(sorted(distress + alerts, key=lambda each: each.time_s))
        trip.changed_ms = UNCHANGED
        return Detection(windows, fallbacks, is_waiting)

    def silence_limit_s(self, trip: WatchedTrip, roads: Roads | None) -> float:
        """Says how long the driver's phone may be silent after its newest point."""
        silence = Silences(trip, *self._windows(trip), roads, self._settings).latest()
        return (silence.alert_ms - silence.start_ms) / 1000

    def _windows(self, trip: WatchedTrip) -> tuple[Rows, Rows]:
        centre = centre_of(trip.plans)
        return build_windows(trip.points, trip.stop_rows(), centre, self._stop_radius_m)

    def _reconcile(
        self,
        trip: WatchedTrip,
        found: list[Episode],
        windows: Rows,
        model: DeviationModel | None,
        may_wait: bool,
    ) -> tuple[list[Alert], bool]:
        """Matches episodes to the alerts that they overlap, and withdraws the other alerts.

        Returns the alerts, and whether any is held back.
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
                    id = trip.next_alert_id(KINDS[episode.kind])
                    alerts.append(alert_of(id, trip, episode, windows, self._limits, model))
                continue
            unmatched.remove(known)
            times_s = trip.time_s(episode.start_ms), trip.time_s(episode.alert_ms)
            if episode.alert_ms < trip.changed_ms and times_s == (known.start_s, known.time_s):
                alerts.append(replace(known, end_s=episode.end_s(trip)))
            else:
                alerts.append(alert_of(known.id, trip, episode, windows, self._limits, model))
        return alerts, gap_ms < math.inf


def _unexplained(trip: WatchedTrip, episodes: list[Episode], silences: Silences) -> list[Episode]:
    """Drops what a tunnel or a phone's rate explains, and adds a silence that the server saw."""
    found = [kept for each in episodes if (kept := silences.unexplained(each))]
    stands = [each for each in found if each.kind == ABNORMAL_STOP]
    for stand in filter(None, map(silences.long_stand, episodes)):
        if not any(x.start_ms < stand.end_ms and stand.start_ms < x.end_ms for x in stands):
            found.append(stand)
    if trip.is_silent and not any(each.is_silence for each in found):
        silence = silences.latest()
        if trip.time_s(silence.alert_ms) <= (trip.paused_s or math.inf):
            found.append(silence)
    return found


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
