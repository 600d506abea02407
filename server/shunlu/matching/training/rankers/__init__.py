"""Lists the rankers. Each exports one ONNX graph, from raw "features" to a "score" in 0 to 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shunlu.errors import InvalidInput
from shunlu.learning.examples import Examples
from shunlu.learning.forest import Forest
from shunlu.learning.graph import clip_probabilities
from shunlu.learning.model import TabularModel, export_checked
from shunlu.learning.selection import Learner, select
from shunlu.matching.training.rankers import boosted, logistic
from shunlu.matching.training.rankers.position_bias import (
    PositionBias,
    RankingTask,
    estimate_position_bias,
)


@dataclass(frozen=True)
class RankingLearner(Learner[Callable[[RankingTask], TabularModel]]):
    gives_probabilities: bool = True
    """If so, the score is the probability of a positive label for a row shown in position 1."""


@dataclass(frozen=True)
class TrainedRanker:
    onnx: bytes
    parameters: dict[str, Any]
    """These are JSON values. With `scored_grade`, the score is the probability of that grade."""
    forest: Forest | None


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
    train.require_both_classes("training")
    validation.require_both_classes("validation")
    if (train.names, train.categorical) != (validation.names, validation.categorical):
        raise InvalidInput(
            "BAD_EXAMPLES", "The training and validation sets differ in their features."
        )

    bias = estimate_position_bias(train, seed)
    fitted = RANKERS[name].fit(RankingTask(train, validation, bias or PositionBias(), seed))

    clipped = replace(fitted, to_onnx=lambda: clip_probabilities(fitted.to_onnx(), "score"))
    onnx, error = export_checked(clipped, train, name)
    by_position = bias and bias.by_position()
    shared = {"seed": seed, "log_odds_by_position": by_position, "parity_error": error}
    return TrainedRanker(onnx, fitted.parameters | shared, fitted.forest)
