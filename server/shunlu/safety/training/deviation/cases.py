"""Trips as a trainer sees them: the rows that the server would ask a model about, and labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.network import Roads
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.labels import Label, Source
from shunlu.safety.watch.alerts import Kind
from shunlu.safety.watch.deviation import DEVIATION, FEATURES, ROW_WIDTH, Matrix, rows_of, suspects
from shunlu.safety.watch.judge import Judge
from shunlu.safety.watch.trip import Trip
from shunlu_kernels.trace_scores import score

ROWS_A_TRIP = 4
# The columns that go missing together.
MODALITIES = [[FEATURES.index(name) for name in names] for names in (CHAT_FEATURES, CALL_FEATURES)]
# The outcomes of which a ticket may follow a deviation.
_TICKETS = (DEVIATION, "complaint", "incident", "detour")


@dataclass(frozen=True)
class Case:
    trip_id: str
    rows: Matrix
    """There are none if the rules' score stayed low."""
    scores_s: NDArray[np.float64]
    """The rules', by row."""
    rules_alert: bool
    deviated: bool | None = None
    weight: float = 1.0
    has_ticket: bool = False

    def peak(self) -> int:
        return int(self.scores_s.argmax())

    def telling_rows(self) -> Matrix:
        """A few, up to the peak. A label is about the trip, and says least about its low scores."""
        peak = self.peak()
        high = np.flatnonzero(self.scores_s[: peak + 1] >= self.scores_s[peak] / 2)
        spread = np.linspace(len(high) - 1, 0, min(ROWS_A_TRIP, len(high))).round().astype(int)
        return self.rows.take(high.take(spread), axis=0)


def case_of(trip: Trip, judge: Judge, roads: Roads | None) -> Case:
    windows = judge.review(trip, roads, None, may_wait=False).windows
    scores = score(windows, trip.measures)
    asked = suspects(scores, 0)
    rules_alert = any(alert.kind is Kind.DEVIATION for alert in trip.alerts)
    return Case(
        trip.id, rows_of(trip, windows, scores, asked), scores["score_s"][asked], rules_alert
    )


def labelled(cases: Iterable[Case], labels: Sequence[Label]) -> list[Case]:
    """Guesses of an earlier self-training are left out: they are no truth to test on."""
    sound = [label for label in labels if label.source is not Source.SELF_TRAINING]
    verdicts = {label.trip_id: label for label in sound if label.outcome == DEVIATION}
    tickets = {x.trip_id for x in sound if x.source is Source.TICKET and x.outcome in _TICKETS}
    cases = (replace(case, has_ticket=case.trip_id in tickets) for case in cases)
    return [
        replace(case, deviated=label.happened, weight=label.weight)
        if (label := verdicts.get(case.trip_id))
        else case
        for case in cases
    ]


def stacked(parts: Iterable[Matrix]) -> Matrix:
    return np.concatenate([np.empty((0, ROW_WIDTH), np.float32), *parts])


def telling(cases: Sequence[Case]) -> tuple[Matrix, NDArray[np.intp], NDArray[np.float64]]:
    """The cases' telling rows, whose each is, and its share of that trip."""
    parts = [case.telling_rows() for case in cases]
    counts = np.array([len(part) for part in parts], np.intp)
    return stacked(parts), np.repeat(np.arange(len(cases)), counts), np.repeat(1 / counts, counts)


def highest(log_odds_of: Callable[[Matrix], NDArray[Any]], cases: Sequence[Case]) -> NDArray[Any]:
    """By trip. A trip is alerted on if this reaches the threshold."""
    found = np.full(len(cases), -np.inf)
    owners = np.repeat(np.arange(len(cases)), [len(case.rows) for case in cases])
    if len(owners):
        np.maximum.at(found, owners, log_odds_of(stacked(case.rows for case in cases)))
    return found
