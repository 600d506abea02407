"""Rankers side by side, on rows that none of them has seen."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.examples import Examples, Split
from shunlu.learning.ranking_metrics import CalibrationResult, auc, calibration, ndcg_by_group
from shunlu.learning.report import Report, interval_plot
from shunlu.matching.training.rankers import RANKERS, TrainedRanker, select_rankers, train_ranker
from shunlu.models.runtime import Model
from shunlu.plain_text import aligned

TIMED_ROWS = 100
TIMED_ROUNDS, CALLS_PER_ROUND = 30, 7


@dataclass(frozen=True)
class Evaluation:
    auc: Estimate
    ndcg: Estimate  # At 5.
    calibration: CalibrationResult | None  # None for scores that are not probabilities.

    @property
    def calibration_error(self) -> Estimate | None:
        return self.calibration.error if self.calibration else None


def evaluate(
    examples: Examples,
    scores: NDArray[Any],
    *,
    are_probabilities: bool = True,
    of_grade: int | None = None,
) -> Evaluation:
    """A probability is that of a row shown first, so only those rows are used for calibration."""
    examples.require_both_classes("testing")
    scores = _checked(examples, scores)
    calibrated = None
    if are_probabilities and scores.min() >= 0 and scores.max() <= 1:
        positions = np.ones(len(examples)) if examples.positions is None else examples.positions
        first = positions == positions.min()
        target = replace(examples, labels=examples.grades >= of_grade) if of_grade else examples
        calibrated = calibration(target[first], scores[first])
    ndcg = bootstrap_mean(ndcg_by_group(examples, scores))
    return Evaluation(auc(examples, scores), ndcg, calibrated)


def paired_gain(
    examples: Examples, scores: NDArray[Any], baseline_scores: NDArray[Any]
) -> Estimate:
    """In NDCG@5, group by group."""
    ours, theirs = (
        ndcg_by_group(examples, _checked(examples, s)) for s in (scores, baseline_scores)
    )
    return bootstrap_mean(ours - theirs)


@dataclass(frozen=True)
class Entry:
    name: str
    evaluation: Evaluation
    gain: Estimate | None  # Over the first entry.
    ranker: TrainedRanker | None  # A baseline has neither this nor a latency.
    latency_us: Estimate | None


@dataclass(frozen=True)
class RankerComparison:
    test: Examples
    entries: list[Entry]  # Baselines first.
    failures: dict[str, InvalidInput]

    def lines(self) -> list[str]:
        return aligned(self._table()) + self._notes()

    def add_to(self, report: Report) -> None:
        header, *rows = self._table()
        report.heading("Rankers")
        # A narrow cell then breaks before its interval, not inside it.
        report.table([header, *([c.replace(" to ", "\xa0to\xa0") for c in row] for row in rows)])
        report.text(*self._notes())
        first, *others = self.entries
        if gains := {entry.name: entry.gain for entry in others if entry.gain}:
            plot = interval_plot([*gains], [*gains.values()], f"NDCG@5 gain over {first.name}", 0)
            report.figure(plot, "Paired by group. A bar that crosses the line is within noise.")
        if curves := {e.name: c for e in self.entries if (c := e.evaluation.calibration)}:
            caption = (
                "Calibration, by tenths of the rows. True probabilities lie on the dashed line."
            )
            report.figure(
                calibration_plot({n: (c.predicted, c.labels) for n, c in curves.items()}), caption
            )

    def _table(self) -> list[list[str]]:
        gain = f"gain over {self.entries[0].name}"
        table = [
            ["ranker", "NDCG@5", gain, "AUC", "calibration error", f"µs for {TIMED_ROWS} rows"]
        ]
        for entry in self.entries:
            cells = (
                (entry.evaluation.ndcg, ".3f"),
                (entry.gain, "+.3f"),
                (entry.evaluation.auc, ".3f"),
                (entry.evaluation.calibration_error, ".3f"),
                (entry.latency_us, ",.0f"),
            )
            table.append([entry.name, *(format(x, spec) if x else "–" for x, spec in cells)])
        return table

    def _notes(self) -> list[str]:
        grade_sums = np.bincount(self.test.group_numbers(), self.test.grades)
        fate = "scores 1, as in LightGBM" if self.test.counts_ungraded_groups else "is left out"
        notes = [
            f"Tested on {len(self.test):,} rows in {len(grade_sums):,} groups. "
            "Brackets hold 95% intervals, from resampling groups.",
            f"NDCG gains 2^grade − 1. A group with no grade above 0 {fate}: "
            f"there are {(grade_sums == 0).sum():,}.",
            "Latency is that of ONNX Runtime, on one thread with warm caches.",
        ]
        notes += [
            f"{entry.name} gives the probability of reaching grade {grade}, "
            "and its calibration is that."
            for entry in self.entries
            if entry.ranker and (grade := entry.ranker.scored_grade)
        ]
        if self.test.positions is not None:
            notes += [
                "Rows shown higher got more attention, so NDCG and AUC favour whatever agrees with "
                "the ranker that made the log. An experiment does not.",
                "Calibration is that of the rows shown first.",
            ]
            trained = (entry.ranker for entry in self.entries if entry.ranker)
            if any(ranker.parameters["log_odds_by_position"] is None for ranker in trained):
                notes.append("There were too few outcomes to correct the rankers for position.")
        return notes + [f"{name} was left out: {why}" for name, why in self.failures.items()]


def compare(
    split: Split,
    names: Sequence[str],
    baselines: Mapping[str, NDArray[Any]],
    advance: Callable[[], None] = lambda: None,
) -> RankerComparison:
    """`baselines` hold scores of the test rows. `advance` is called after each ranker."""
    test = split.test
    rankers = {name: RANKERS[name] for name in select_rankers(names)} if names else {}
    entries: list[Entry] = []
    all_scores: list[NDArray[Any]] = []
    failures = {}

    def enter(
        name: str,
        scores: NDArray[Any],
        ranker: TrainedRanker | None = None,
        latency_us: Estimate | None = None,
    ) -> None:
        are_probabilities = ranker is not None and rankers[name].gives_probabilities
        of_grade = ranker.scored_grade if ranker else None
        evaluation = evaluate(test, scores, are_probabilities=are_probabilities, of_grade=of_grade)
        gain = paired_gain(test, scores, all_scores[0]) if all_scores else None
        entries.append(Entry(name, evaluation, gain, ranker, latency_us))
        all_scores.append(scores)

    for name, scores in baselines.items():
        enter(name, scores)
    for name in rankers:
        trained = attempt(train_ranker, name, split.train, split.validation)
        if isinstance(trained, InvalidInput):
            failures[name] = trained
        else:
            model = Model(name, trained.onnx, test.names)
            enter(name, model.score(test.features), trained, _latency_us(model, test))
        advance()
    if not entries:
        nothing = InvalidInput("NO_RANKERS", "Name one or more rankers to compare.")
        raise next(iter(failures.values()), nothing)
    return RankerComparison(test, entries, failures)


def _checked(examples: Examples, scores: NDArray[Any]) -> NDArray[np.float64]:
    scores = np.asarray(scores, np.float64)
    if scores.shape != (len(examples),) or not np.isfinite(scores).all():
        message = f"Each of the {len(examples):,} rows needs one finite score."
        raise InvalidInput("BAD_SCORES", message)
    return scores


def _latency_us(model: Model, examples: Examples) -> Estimate:
    """The mean of each round's median. Rows change with each call, as they do in serving."""
    random = np.random.default_rng(0)
    times_ns = np.empty((TIMED_ROUNDS, CALLS_PER_ROUND))
    for call in np.ndindex(times_ns.shape):
        rows = examples.features[random.integers(len(examples), size=TIMED_ROWS)]
        start_ns = time.perf_counter_ns()
        model.score(rows)
        times_ns[call] = time.perf_counter_ns() - start_ns
    return bootstrap_mean(np.median(times_ns, axis=1) / 1_000)
