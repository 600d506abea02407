"""The learners that take a log as well as a trial."""

from collections.abc import Callable, Sequence

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.transfer.draft import Fit
from shunlu.incentives.uplift.transfer.linear import linear
from shunlu.incentives.uplift.trial import Trial
from shunlu.learning.deep import has_torch, require_torch

LINEAR, DEFAULT = "transfer-linear", "transfer-one-tree"


def _network(function: str) -> Callable[[Trial, int], Fit]:
    """`function` is in neural.py, which imports torch."""

    def learn(log: Trial, seed: int) -> Fit:
        from shunlu.incentives.uplift.transfer import neural

        fit: Fit = getattr(neural, function)(log, seed)
        return fit

    return learn


# The simplest comes first: of those that are as good within noise, the earliest is chosen.
LEARNERS: dict[str, Callable[[Trial, int], Fit]] = {
    LINEAR: linear,
    DEFAULT: _network("one_tree_model"),
    "transfer": _network("two_tree_models"),
}


def candidates(asked: Sequence[str]) -> list[str]:
    if not asked:
        return [DEFAULT if has_torch() else LINEAR]
    asked = [name.casefold() for name in asked]
    for name in asked:
        if name not in LEARNERS:
            message = f"With --observational, choose from {', '.join(LEARNERS)}, not '{name}'."
            raise InvalidInput("UNKNOWN_LEARNER", message)
        if name != LINEAR:
            require_torch(name)
    return [name for name in LEARNERS if name in asked]


def default_note() -> str:
    if has_torch():
        return f"With --observational, the default learner is {DEFAULT}."
    return f"The learner is {LINEAR}: {DEFAULT} needs torch, which the extra `deep` installs."
