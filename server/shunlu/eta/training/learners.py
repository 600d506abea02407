"""The ETA learners by name. A new one is a function from EtaTask to StageModel, listed here."""

from collections.abc import Callable, Sequence

from shunlu.errors import InvalidInput
from shunlu.eta.training.boosted import boosted
from shunlu.eta.training.linear import linear
from shunlu.eta.training.rows import EtaTask, StageModel
from shunlu.learning.selection import Learner, select, torch_notes

LIGHTGBM, ATTENTION = "lightgbm", "attention"
EtaLearner = Learner[Callable[[EtaTask], StageModel]]


def _neural(name: str) -> EtaLearner:
    def fit(task: EtaTask) -> StageModel:
        from shunlu.eta.training import networks, neural  # They import torch.

        return neural.fit_neural(task, networks.NETWORKS[name])

    return Learner(fit, needs_torch=True)


LEARNERS: dict[str, EtaLearner] = {
    "linear": Learner(linear),
    LIGHTGBM: Learner(boosted),
    **{name: _neural(name) for name in ("fm", "ffm", "deepfm", ATTENTION)},
}


def usable_learners(asked: Sequence[str], has_couriers: bool) -> tuple[list[str], list[str]]:
    """Returns the learners asked for, or else all that can be trained, and notes on the others."""
    names = select(LEARNERS, asked, _unknown)
    if ATTENTION in names and not has_couriers:
        if asked:
            raise InvalidInput("BAD_SETTING", "attention needs --couriers.", "--learners")
        names.remove(ATTENTION)
        return names, ["Without candidate couriers (--couriers), attention is left out."]
    return names, [] if asked else torch_notes(LEARNERS)


def _unknown(name: str) -> InvalidInput:
    return InvalidInput("BAD_SETTING", f"{name!r} is none of {', '.join(LEARNERS)}.", "--learners")
