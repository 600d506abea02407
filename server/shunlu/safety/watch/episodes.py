"""Turns an episode that the kernel found into an alert with reasons."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.safety.classifier import sigmoid
from shunlu.safety.explanations import Reason, plain_number
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.deviation import WORDING, DeviationModel, feature_rows
from shunlu.safety.watch.measuring import place_of
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_episodes import LOST_SIGNAL, ONGOING, Limits
from shunlu_kernels.trace_points import DRIVER, Rows
from shunlu_kernels.trace_scores import FLAGGED, score

KINDS = tuple(AlertKind)


class Episode(NamedTuple):
    kind: int
    phone: int
    start_ms: int
    alert_ms: int
    end_ms: int
    window: int

    @property
    def is_silence(self) -> bool:
        """Says whether this is a lost signal that has not come back."""
        return self.kind == LOST_SIGNAL and self.end_ms == ONGOING

    def end_s(self, trip: WatchedTrip) -> float | None:
        return None if self.end_ms == ONGOING else trip.time_s(self.end_ms)

    def rider_id(self, trip: WatchedTrip) -> str:
        return "" if self.phone == DRIVER else trip.riders[self.phone - 1]


def alert_of(
    id: str,
    trip: WatchedTrip,
    episode: Episode,
    windows: Rows,
    limits: Limits,
    model: DeviationModel | None,
) -> Alert:
    kind = KINDS[episode.kind]
    alert = Alert(
        id,
        trip.id,
        kind,
        trip.time_s(episode.start_ms),
        trip.time_s(episode.alert_ms),
        episode.end_s(trip),
        place_of(windows[episode.window]) if episode.window >= 0 else None,
        (),
        episode.rider_id(trip),
    )
    if kind is AlertKind.DEVIATION:
        return _explained(alert, trip, windows, episode.window, model)
    return replace(alert, reasons=(_rule_reason(kind, alert.time_s - alert.start_s, limits),))


def _rule_reason(kind: AlertKind, lasted_s: float, limits: Limits) -> Reason:
    minutes = plain_number(round(lasted_s / 60, 1))
    lasted = "1 minute" if minutes == "1" else f"{minutes} minutes"
    if kind is AlertKind.ABNORMAL_STOP:
        return Reason("STOOD_S", f"The car has stood for {lasted}, away from any planned stop.")
    if kind is AlertKind.PHONES_APART:
        apart = f"more than {plain_number(limits.apart_m)} m from the driver's"
        return Reason("APART_S", f"The rider's phone has been {apart} for {lasted}.")
    return Reason("SILENT_S", f"The driver's phone has sent no position for {lasted}.")


def _explained(
    alert: Alert, trip: WatchedTrip, windows: Rows, k: int, model: DeviationModel | None
) -> Alert:
    scores = score(windows, trip.measures)
    parts = ((name, float(scores[k][name])) for name in ("lost_s", "strayed_m", "away_s"))
    rules = [WORDING.reason(name, round(value)) for name, value in parts if value > 0]
    if model and trip.measures[k]["verdict"] == FLAGGED:
        rows = feature_rows(trip, windows, scores, [k])
        # The alert goes out even if the model has failed since it flagged the window.
        with suppress(InvalidInput):
            probability = sigmoid(model.log_odds(rows)[0])
            reasons = tuple(model.contributions(rows[0]) or rules)
            return replace(alert, reasons=reasons, source=model.name, chance=probability)
    return replace(alert, reasons=tuple(rules))
