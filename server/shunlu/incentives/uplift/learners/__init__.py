"""A learner is a function from an UpliftTask to an ArmModel, and an entry in LEARNERS."""

from collections.abc import Callable, Sequence

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.learners import causal_forest, ensemble, meta, uplift_trees
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.learning.selection import Learner, select

RESPONSE, ENSEMBLE = "response", "ensemble"


def _tarnet(task: UpliftTask) -> ArmModel:
    from shunlu.incentives.uplift.learners import architectures, neural

    return neural.train(task, architectures.TARNet)


def _dragonnet(task: UpliftTask) -> ArmModel:
    from shunlu.incentives.uplift.learners import architectures, neural

    return neural.train(task, architectures.DragonNet)


def _cevae(task: UpliftTask) -> ArmModel:
    from shunlu.incentives.uplift.learners import architectures, neural

    return neural.train(task, architectures.CEVAE)


# The simplest comes first: the earliest within one standard error of the best is chosen.
LEARNERS: dict[str, Learner[Callable[[UpliftTask], ArmModel]]] = {
    RESPONSE: Learner(meta.response, is_default=False),
    "s": Learner(meta.s_learner, is_default=False),
    "t": Learner(meta.t_learner, is_default=False),
    "x": Learner(meta.x_learner, is_default=False),
    "pca-s": Learner(meta.pca_s_learner, is_default=False),
    "tree": Learner(uplift_trees.divergence_tree, is_default=False),
    "cts-tree": Learner(uplift_trees.cts_tree, is_default=False),
    "forest": Learner(uplift_trees.divergence_forest, is_default=False),
    "cts-forest": Learner(uplift_trees.cts_forest, is_default=False),
    "grf": Learner(causal_forest.causal_forest, is_default=False),
    ENSEMBLE: Learner(ensemble.ensemble),
    "tarnet": Learner(_tarnet, needs_torch=True, is_default=False),
    "dragonnet": Learner(_dragonnet, needs_torch=True, is_default=False),
    "cevae": Learner(_cevae, needs_torch=True, is_default=False),
}


def candidates(asked: Sequence[str]) -> list[str]:
    """Returns the learners asked for, or else the defaults, in the order of LEARNERS."""
    return sorted(select(LEARNERS, asked, _unknown), key=list(LEARNERS).index)


def _unknown(name: str) -> InvalidInput:
    if name.startswith("transfer"):
        message = f"{name} learns from a log as well as the trial. Give --observational FILE."
        return InvalidInput("NO_OBSERVATIONAL", message)
    message = f"There is no learner '{name}'. Choose from {', '.join(LEARNERS)}."
    return InvalidInput("UNKNOWN_LEARNER", message)
