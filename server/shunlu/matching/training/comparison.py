"""Trains several rankers on one split, and compares them on its test set."""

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
from shunlu.learning.importance import add_importance, permutation_importance
from shunlu.learning.ranking_metrics import CalibrationResult, auc, calibration, ndcg_by_group
from shunlu.learning.report import Report, interval_plot
from shunlu.matching.training.rankers import RANKERS, TrainedRanker, train_ranker
from shunlu.models.runtime import Model
from shunlu.plain_text import aligned

TIMED_ROWS = 100
TIMED_ROUNDS, CALLS_PER_ROUND = 30, 7


@dataclass(frozen=True)
class RankerMetrics:
    auc: Estimate
    ndcg: Estimate  # This is NDCG@5.
    calibration: CalibrationResult | None  # Scores that are no probabilities have none.

    @property
    def calibration_error(self) -> Estimate | None:
        return self.calibration.error if self.calibration else None


def evaluate(
    examples: Examples,
    scores: NDArray[Any],
    *,
    are_probabilities: bool = True,
    of_grade: int | None = None,
) -> RankerMetrics:
    """Measures scores. A probability assumes position 1, so calibration uses only those rows."""
    examples.require_both_classes("test")
    scores = _checked(examples, scores)
    calibrated = None
    if are_probabilities and scores.min() >= 0 and scores.max() <= 1:
        positions = np.ones(len(examples)) if examples.positions is None else examples.positions
        first = positions == positions.min()
        target = replace(examples, labels=examples.grades >= of_grade) if of_grade else examples
        calibrated = calibration(target[first], scores[first])
    ndcg = bootstrap_mean(ndcg_by_group(examples, scores))
    return RankerMetrics(auc(examples, scores), ndcg, calibrated)


def paired_gain(
    examples: Examples, scores: NDArray[Any], baseline_scores: NDArray[Any]
) -> Estimate:
    """Estimates the gain in NDCG@5 over the baseline, with a bootstrap that is paired by group."""
    ours, theirs = (
        ndcg_by_group(examples, _checked(examples, s)) for s in (scores, baseline_scores)
    )
    return bootstrap_mean(ours - theirs)


@dataclass(frozen=True)
class ComparedRanker:
    name: str
    evaluation: RankerMetrics
    gain: Estimate | None  # This is the gain over the first entry.
    ranker: TrainedRanker | None  # A baseline has neither this nor a latency.
    latency_us: Estimate | None


@dataclass(frozen=True)
class RankerComparison:
    test: Examples
    entries: list[ComparedRanker]  # The baselines come first.
    failures: dict[str, InvalidInput]

    def lines(self) -> list[str]:
        return aligned(self._table()) + self._notes()

    def verdict(self) -> str:
        first, *others = self.entries
        gains = {entry.name: entry.gain for entry in others if entry.gain}
        if not gains:
            return (
                f"{first.name} reaches an NDCG@5 of {first.evaluation.ndcg:.3f}. "
                "Name a second --ranker to compare it with."
            )
        best = max(gains, key=lambda name: (gains[name].low > 0, gains[name].value))
        baseline = first.name if first.ranker else f"the {first.name}"
        figures = f"an NDCG@5 gain of {gains[best]:+.3f}"
        if gains[best].low > 0:
            return (
                f"{best} has the largest clear win over {baseline}, with {figures}. "
                f"Train {best}, and confirm its gain in an experiment."
            )
        outcome = "a clear loss" if gains[best].high < 0 else "no clear win"
        return (
            f"The best rival of {baseline} is {best}, with {figures}, which is {outcome}. "
            f"Keep {baseline}, or compare again with more data."
        )

    def add_to(self, report: Report) -> None:
        header, *rows = self._table()
        report.heading("Rankers")
        # A narrow cell then breaks before its interval, not inside it.
        report.table([header, *([c.replace(" to ", "\xa0to\xa0") for c in row] for row in rows)])
        report.text(*self._notes())
        first, *others = self.entries
        if gains := {entry.name: entry.gain for entry in others if entry.gain}:
            plot = interval_plot([*gains], [*gains.values()], f"NDCG@5 gain over {first.name}", 0)
            report.figure(plot, "A 95% interval that crosses the line shows no clear difference.")
        if curves := {e.name: c for e in self.entries if (c := e.evaluation.calibration)}:
            plot = calibration_plot({name: (c.predicted, c.labels) for name, c in curves.items()})
            report.figure(plot, "Calibration, by decile. A calibrated ranker follows the diagonal.")
        if trained := [entry for entry in self.entries if entry.ranker]:
            best = max(trained, key=lambda entry: entry.evaluation.ndcg.value)
            assert best.ranker
            model = Model(best.name, best.ranker.onnx, self.test.names)
            importance = permutation_importance(model.score, self.test.features, self.test.names)
            add_importance(report, importance, f"Feature importance of {best.name}")

    def figures(self) -> dict[str, dict[str, Estimate | None]]:
        return {
            entry.name: {
                "ndcg_at_5": entry.evaluation.ndcg,
                "gain": entry.gain,
                "auc": entry.evaluation.auc,
                "calibration_error": entry.evaluation.calibration_error,
                "latency_us": entry.latency_us,
            }
            for entry in self.entries
        }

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
            "Brackets hold 95% confidence intervals, from a bootstrap of groups.",
            f"In NDCG, a row's gain is 2^grade − 1. A group with no grade above 0 {fate}: "
            f"there are {(grade_sums == 0).sum():,}.",
            "Latency is that of ONNX Runtime, on one thread with warm caches.",
        ]
        notes += [
            f"{entry.name} gives the probability of reaching grade {grade}, "
            "and its calibration is measured on that."
            for entry in self.entries
            if entry.ranker and (grade := entry.ranker.parameters.get("scored_grade"))
        ]
        if self.test.positions is not None:
            notes += [
                "Rows shown higher got more attention, so NDCG and AUC favour whatever agrees with "
                "the ranker that made the log. An experiment has no such bias.",
                "Calibration is measured on the rows shown in position 1.",
            ]
            trained = (entry.ranker for entry in self.entries if entry.ranker)
            if any(ranker.parameters["log_odds_by_position"] is None for ranker in trained):
                notes.append("There were too few outcomes to correct for position bias.")
        return notes + [f"{name} was left out: {why}" for name, why in self.failures.items()]


def compare(
    split: Split,
    names: Sequence[str],
    baselines: Mapping[str, NDArray[Any]],
    advance: Callable[[], None] = lambda: None,
) -> RankerComparison:
    """Compares rankers with `baselines`, which hold test scores. `advance` follows each ranker."""
    test, scores, rankers, latencies_us, failures = split.test, dict(baselines), {}, {}, {}
    for name in names:
        trained = attempt(train_ranker, name, split.train, split.validation)
        if isinstance(trained, InvalidInput):
            failures[name] = trained
        else:
            model = Model(name, trained.onnx, test.names)
            rankers[name], scores[name] = trained, model.score(test.features)
            latencies_us[name] = _latency_us(model, test)
        advance()
    if not scores:
        raise next(iter(failures.values()))
    first, entries = next(iter(scores)), []
    for name, own in scores.items():
        ranker = rankers.get(name)
        metrics = evaluate(
            test,
            own,
            are_probabilities=ranker is not None and RANKERS[name].gives_probabilities,
            of_grade=ranker.parameters.get("scored_grade") if ranker else None,
        )
        gain = None if name == first else paired_gain(test, own, scores[first])
        entries.append(ComparedRanker(name, metrics, gain, ranker, latencies_us.get(name)))
    return RankerComparison(test, entries, failures)


def _checked(examples: Examples, scores: NDArray[Any]) -> NDArray[np.float64]:
    scores = np.asarray(scores, np.float64)
    if scores.shape != (len(examples),) or not np.isfinite(scores).all():
        message = f"Each of the {len(examples):,} rows needs one finite score."
        raise InvalidInput("BAD_SCORES", message)
    return scores


def _latency_us(model: Model, examples: Examples) -> Estimate:
    """Averages the rounds' median latencies. Rows change with each call, as they do in serving."""
    random = np.random.default_rng(0)
    times_ns = np.empty((TIMED_ROUNDS, CALLS_PER_ROUND))
    for call in np.ndindex(times_ns.shape):
        rows = examples.features[random.integers(len(examples), size=TIMED_ROWS)]
        start_ns = time.perf_counter_ns()
        model.score(rows)
        times_ns[call] = time.perf_counter_ns() - start_ns
    return bootstrap_mean(np.median(times_ns, axis=1) / 1_000)
