"""Rankers. Each becomes one ONNX graph, from raw "features" to a "score" between 0 and 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm

from shunlu.errors import InvalidInput
from shunlu.learning.deep import has_torch, require_torch
from shunlu.learning.examples import Examples
from shunlu.learning.graph import clip_chances
from shunlu.learning.parity import awkward_rows, check_parity
from shunlu.matching.training.rankers import boosted, logistic
from shunlu.matching.training.rankers.position_bias import PositionBias, estimate_position_bias
from shunlu.matching.training.rankers.task import Draft, Part, Task


@dataclass(frozen=True)
class Ranker:
    train: Callable[[Task], Draft]
    gives_chances: bool = True  # Of a yes, were the row shown first.
    needs_torch: bool = False


@dataclass(frozen=True)
class TrainedRanker:
    onnx: bytes
    parameters: dict[str, Any]  # Plain JSON, for a manifest.

    @property
    def scored_grade(self) -> int | None:
        """Set if its score is the chance of this grade or more, and not that of a yes."""
        return self.parameters.get("scored_grade")


def _network(architecture: str, grow: Callable[[Task], lightgbm.Booster] | None = None) -> Ranker:
    """`architecture` names a class in architectures.py. The leaves of `grow` join its ids."""

    def train(task: Task) -> Draft:
        from shunlu.matching.training.rankers import neural

        return neural.train(task, architecture, grow(task) if grow else None)

    return Ranker(train, needs_torch=True)


def _funnel(task: Task) -> Draft:
    from shunlu.matching.training.rankers import funnel

    return funnel.train(task)


RANKERS = {
    "lr": Ranker(logistic.lr),
    "gbdt": Ranker(boosted.gbdt),
    "gbdt-lr": Ranker(logistic.gbdt_lr),
    "lambdarank": Ranker(boosted.lambdarank, gives_chances=False),
    "leaf-deep": _network("LeafDeep", boosted.trees_of_continuous_features),
    "deepfm": _network("DeepFM"),
    "funnel": Ranker(_funnel, needs_torch=True),
}


def installed_rankers() -> list[str]:
    return [name for name, ranker in RANKERS.items() if has_torch() or not ranker.needs_torch]


def find_ranker(name: str) -> Ranker:
    """Raises unless it exists and can be trained here."""
    if name not in RANKERS:
        message = f"There is no ranker '{name}'. Choose from {', '.join(RANKERS)}."
        raise InvalidInput("UNKNOWN_RANKER", message)
    if RANKERS[name].needs_torch:
        require_torch(name)
    return RANKERS[name]


def train_ranker(name: str, fitting: Examples, tuning: Examples, seed: int = 0) -> TrainedRanker:
    ranker = find_ranker(name)
    fitting.require_both_classes("fitting")
    tuning.require_both_classes("tuning")
    if (fitting.names, fitting.categorical) != (tuning.names, tuning.categorical):
        raise InvalidInput("BAD_EXAMPLES", "The fitting and tuning parts differ in their features.")

    bias = estimate_position_bias(fitting, seed)
    offsets = (bias or PositionBias()).offsets
    draft = ranker.train(Task(Part(fitting, offsets(fitting)), Part(tuning, offsets(tuning)), seed))

    clip_chances(draft.model, "score")
    rows = awkward_rows(fitting.features, fitting.categorical_columns)
    error = check_parity(draft.model, {"features": rows}, {"score": draft.predict(rows)}, name)
    by_position = bias and bias.by_position()
    shared = {"seed": seed, "log_odds_by_position": by_position, "parity_error": error}
    return TrainedRanker(draft.model.SerializeToString(), draft.parameters | shared)
