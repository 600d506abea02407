"""The learners that take a log as well as a trial."""

from collections.abc import Callable, Sequence

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.model import FineTune
from shunlu.incentives.uplift.transfer.linear import linear
from shunlu.incentives.uplift.trial import Trial
from shunlu.learning.selection import Learner, select

DEFAULT = "transfer-linear"


def _one_tree_model(log: Trial, seed: int) -> FineTune:
    from shunlu.incentives.uplift.transfer import neural

    return neural.one_tree_model(log, seed)


def _two_tree_models(log: Trial, seed: int) -> FineTune:
    from shunlu.incentives.uplift.transfer import neural

    return neural.two_tree_models(log, seed)


# The simplest comes first: of those that are as good within noise, the earliest is chosen.
LEARNERS: dict[str, Learner[Callable[[Trial, int], FineTune]]] = {
    DEFAULT: Learner(linear),
    "transfer-one-tree": Learner(_one_tree_model, needs_torch=True, is_default=False),
    "transfer": Learner(_two_tree_models, needs_torch=True, is_default=False),
}


def candidates(asked: Sequence[str]) -> list[str]:
    """Returns the learners asked for, or else the default, in the order of LEARNERS."""
    return sorted(select(LEARNERS, asked, _unknown), key=list(LEARNERS).index)


def _unknown(name: str) -> InvalidInput:
    message = f"With --observational, choose from {', '.join(LEARNERS)}, not '{name}'."
    return InvalidInput("UNKNOWN_LEARNER", message)
