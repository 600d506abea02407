"""From what is known of a trip to its alerts. The server and `shunlu safety scan` both use it."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.roads.network import Roads
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.deviation import DeviationModel, rows_of, suspects
from shunlu.safety.watch.episodes import KINDS, Episode, alert_of
from shunlu.safety.watch.measuring import measure
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip import Trip
from shunlu_kernels.trace_episodes import LOST_SIGNAL, ONGOING, Limits, episodes
from shunlu_kernels.trace_points import DRIVER, UNCHANGED, Rows
from shunlu_kernels.trace_scores import CLEARED, FLAGGED, score, still_valid
from shunlu_kernels.trace_windows import follow

OFF_MAP, MODEL_FAILED = "OFF_MAP", "MODEL_FAILED"


class Review(NamedTuple):
    windows: Rows
    fallbacks: list[str]
    is_waiting: bool
    """Some alerts are held back, for a hole in the points that a late batch may yet fill."""


class Judge:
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

    def review(
        self, trip: Trip, roads: Roads | None, model: DeviationModel | None, *, may_wait: bool
    ) -> Review:
        """Brings the trip's alerts up to date. The map and the model see only what is new."""
        centre, fallbacks = centre_of(trip.plans), []
        fixes, windows = follow(trip.points, trip.stop_rows(), centre, self._stop_radius_m)
        trip.measures, first = still_valid(trip.measures, windows, trip.changed_ms)
        if first < len(windows):
            if not measure(trip, windows, first, roads) and roads:
                fallbacks.append(OFF_MAP)
            if model and not _ask(model, trip, windows, first):
                fallbacks.append(MODEL_FAILED)

        found = [
            Episode(*each)
            for each in episodes(trip.points, fixes, windows, trip.measures, self._values)
        ]
        if trip.is_silent and not any(each.is_silence for each in found):
            silence = self._silence(trip, windows)
            if trip.time_s(silence.alert_ms) <= (trip.paused_s or math.inf):
                found.append(silence)
        is_waiting = bool(found or trip.alerts) and self._settle(
            trip, found, windows, model, may_wait
        )
        trip.changed_ms = UNCHANGED
        return Review(windows, fallbacks, is_waiting)

    def _silence(self, trip: Trip, windows: Rows) -> Episode:
        heard_ms = int(trip.points["ms"][trip.points["phone"] == DRIVER].max(initial=0))
        alert_ms = heard_ms + int(1000 * self._limits.lost_signal_s)
        window = int((windows["ms"] <= heard_ms).sum()) - 1
        return Episode(LOST_SIGNAL, DRIVER, heard_ms, alert_ms, ONGOING, window)

    def _settle(
        self,
        trip: Trip,
        found: list[Episode],
        windows: Rows,
        model: DeviationModel | None,
        may_wait: bool,
    ) -> bool:
        """An episode keeps the alert that it overlaps. An alert with no episode is withdrawn."""
        unmatched, alerts, hole_ms = list(trip.alerts), [], math.inf
        for episode in sorted(found, key=lambda each: (each.alert_ms, each.kind, each.start_ms)):
            known = next((each for each in unmatched if _overlaps(trip, each, episode)), None)
            if known is None:
                # A hole that the server's own clock did not see is most likely a batch on its way.
                is_seen = trip.is_silent and episode.is_silence
                if may_wait and episode.kind == LOST_SIGNAL and not is_seen:
                    hole_ms = min(hole_ms, episode.start_ms)
                if episode.alert_ms < hole_ms:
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
        return hole_ms < math.inf


def _ask(model: DeviationModel, trip: Trip, windows: Rows, first: int) -> bool:
    """False if the model failed, which leaves these windows to the rules."""
    scores = score(windows, trip.measures)
    asked = suspects(scores, first)
    try:
        log_odds = model.log_odds(rows_of(trip, windows, scores, asked)) if asked else []
    except InvalidInput:
        return False
    verdicts = trip.measures["verdict"]
    verdicts[first:] = CLEARED
    for k, each in zip(asked, log_odds, strict=True):
        if each >= model.threshold:
            verdicts[k] = FLAGGED
    return True


def _overlaps(trip: Trip, alert: Alert, episode: Episode) -> bool:
    return (
        (alert.kind, alert.rider_id) == (KINDS[episode.kind], episode.rider_id(trip))
        and alert.start_s < (episode.end_s(trip) or math.inf)
        and trip.time_s(episode.start_ms) < (alert.end_s or math.inf)
    )
