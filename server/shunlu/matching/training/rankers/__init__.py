"""Rankers. Each becomes one ONNX graph, from raw "features" to a "score" between 0 and 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shunlu.errors import InvalidInput
from shunlu.learning.examples import Examples
from shunlu.learning.graph import clip_probabilities
from shunlu.learning.model import TabularModel, export_checked
from shunlu.learning.selection import Learner, select
from shunlu.matching.training.rankers import boosted, logistic
from shunlu.matching.training.rankers.position_bias import PositionBias, estimate_position_bias
from shunlu.matching.training.rankers.task import Part, RankingTask


@dataclass(frozen=True)
class RankingLearner(Learner[Callable[[RankingTask], TabularModel]]):
    gives_probabilities: bool = True  # Of a yes, were the row shown first.


@dataclass(frozen=True)
class TrainedRanker:
    onnx: bytes
    parameters: dict[str, Any]  # Plain JSON, for a manifest.

    @property
    def scored_grade(self) -> int | None:
        """Set if its score is the probability of this grade or more, and not that of a yes."""
        return self.parameters.get("scored_grade")


def _leaf_deep(task: RankingTask) -> TabularModel:
    from shunlu.matching.training.rankers import architectures, neural

    return neural.train(task, architectures.LeafDeep, boosted.trees_of_continuous_features(task))


def _deepfm(task: RankingTask) -> TabularModel:
    from shunlu.matching.training.rankers import architectures, neural

    return neural.train(task, architectures.RankingDeepFM, None)


def _funnel(task: RankingTask) -> TabularModel:
    from shunlu.matching.training.rankers import funnel

    return funnel.train(task)


RANKERS = {
    "lr": RankingLearner(logistic.lr),
    "gbdt": RankingLearner(boosted.gbdt),
    "gbdt-lr": RankingLearner(logistic.gbdt_lr),
    "lambdarank": RankingLearner(boosted.lambdarank, gives_probabilities=False),
    "leaf-deep": RankingLearner(_leaf_deep, needs_torch=True),
    "deepfm": RankingLearner(_deepfm, needs_torch=True),
    "funnel": RankingLearner(_funnel, needs_torch=True),
}


def select_rankers(asked: Sequence[str] = ()) -> list[str]:
    """Returns the rankers asked for, or else all that are installed."""

    def unknown(name: str) -> InvalidInput:
        message = f"There is no ranker '{name}'. Choose from {', '.join(RANKERS)}."
        return InvalidInput("UNKNOWN_RANKER", message)

    return select(RANKERS, asked, unknown)


def train_ranker(name: str, train: Examples, validation: Examples, seed: int = 0) -> TrainedRanker:
    (name,) = select_rankers([name])
    train.require_both_classes("fitting")
    validation.require_both_classes("tuning")
    if (train.names, train.categorical) != (validation.names, validation.categorical):
        raise InvalidInput("BAD_EXAMPLES", "The fitting and tuning parts differ in their features.")

    bias = estimate_position_bias(train, seed)
    offsets = (bias or PositionBias()).offsets
    fitted = RANKERS[name].fit(
        RankingTask(Part(train, offsets(train)), Part(validation, offsets(validation)), seed)
    )

    clipped = replace(fitted, to_onnx=lambda: clip_probabilities(fitted.to_onnx(), "score"))
    onnx, error = export_checked(clipped, train, name)
    by_position = bias and bias.by_position()
    shared = {"seed": seed, "log_odds_by_position": by_position, "parity_error": error}
    return TrainedRanker(onnx, fitted.parameters | shared)
