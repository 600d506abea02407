"""A learner is a function from a Task to a Draft, and an entry in LEARNERS."""

from collections.abc import Callable
from dataclasses import dataclass

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.learners import causal_forest, meta, uplift_trees
from shunlu.incentives.uplift.learners.draft import Draft
from shunlu.incentives.uplift.task import Task
from shunlu.learning.deep import has_torch, require_torch

RESPONSE = "response"


@dataclass(frozen=True)
class Learner:
    fit: Callable[[Task], Draft]
    needs_torch: bool = False


def _network(architecture: str) -> Learner:
    """`architecture` names a class in architectures.py."""

    def fit(task: Task) -> Draft:
        from shunlu.incentives.uplift.learners import neural

        return neural.train(task, architecture)

    return Learner(fit, needs_torch=True)


# The simplest comes first: of those that are as good within noise, the earliest is chosen.
LEARNERS = {
    RESPONSE: Learner(meta.response),
    "s": Learner(meta.s_learner),
    "t": Learner(meta.t_learner),
    "x": Learner(meta.x_learner),
    "pca-s": Learner(meta.pca_s_learner),
    "tree": Learner(uplift_trees.divergence_tree),
    "cts-tree": Learner(uplift_trees.cts_tree),
    "forest": Learner(uplift_trees.divergence_forest),
    "cts-forest": Learner(uplift_trees.cts_forest),
    "grf": Learner(causal_forest.causal_forest),
    "tarnet": _network("TARNet"),
    "dragonnet": _network("DragonNet"),
    "cevae": _network("CEVAE"),
}


def candidates(asked: list[str]) -> list[str]:
    """Those asked for, or else all that are installed, in the order of LEARNERS."""
    asked = [name.casefold() for name in asked]
    for name in asked:
        if name.startswith("transfer"):
            message = f"{name} learns from a log as well as the trial. Give --observational FILE."
            raise InvalidInput("NO_OBSERVATIONAL", message)
        if name not in LEARNERS:
            message = f"There is no learner '{name}'. Choose from {', '.join(LEARNERS)}."
            raise InvalidInput("UNKNOWN_LEARNER", message)
        if LEARNERS[name].needs_torch:
            require_torch(name)
    if asked:
        return [name for name in LEARNERS if name in asked]
    return [name for name, learner in LEARNERS.items() if has_torch() or not learner.needs_torch]
