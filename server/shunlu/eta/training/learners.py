"""The ETA learners by name. A new one is a function from EtaTask to StageModel, listed here."""

from collections.abc import Callable, Sequence

from shunlu.errors import InvalidInput
from shunlu.eta.training.boosted import boosted
from shunlu.eta.training.linear import linear
from shunlu.eta.training.task import EtaTask, StageModel
from shunlu.learning.selection import Learner, select, torch_notes

LIGHTGBM, ATTENTION = "lightgbm", "attention"


def _fm(task: EtaTask) -> StageModel:
    from shunlu.eta.training import networks, neural

    return neural.fit_neural(task, networks.FM)


def _ffm(task: EtaTask) -> StageModel:
    from shunlu.eta.training import networks, neural

    return neural.fit_neural(task, networks.FFM)


def _deepfm(task: EtaTask) -> StageModel:
    from shunlu.eta.training import networks, neural

    return neural.fit_neural(task, networks.DeepFM)


def _attention(task: EtaTask) -> StageModel:
    from shunlu.eta.training import networks, neural

    return neural.fit_neural(task, networks.Attention)


LEARNERS: dict[str, Learner[Callable[[EtaTask], StageModel]]] = {
    "linear": Learner(linear),
    LIGHTGBM: Learner(boosted),
    "fm": Learner(_fm, needs_torch=True),
    "ffm": Learner(_ffm, needs_torch=True),
    "deepfm": Learner(_deepfm, needs_torch=True),
    ATTENTION: Learner(_attention, needs_torch=True),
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
