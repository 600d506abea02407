"""The models by name."""

from collections.abc import Sequence
from functools import partial

from shunlu.errors import InvalidInput
from shunlu.eta.training.boosted import boosted
from shunlu.eta.training.linear import linear
from shunlu.eta.training.task import Fit, Learner, Task
from shunlu.learning.deep import has_torch, require_torch

LIGHTGBM, ATTENTION = "lightgbm", "attention"
_NETWORKS = {"fm": "FM", "ffm": "FFM", "deepfm": "DeepFM", ATTENTION: "Attention"}


def _network(architecture: str, task: Task) -> Fit:
    from shunlu.eta.training.neural import neural

    return neural(task, architecture)


LEARNERS: dict[str, Learner] = {
    "linear": linear,
    LIGHTGBM: boosted,
    **{name: partial(_network, architecture) for name, architecture in _NETWORKS.items()},
}


def usable_learners(asked: Sequence[str], has_couriers: bool) -> tuple[list[str], list[str]]:
    """Those asked for, or else all that can be trained; and notes on the others."""
    for name in asked:
        if name not in LEARNERS:
            message = f"{name!r} is none of {', '.join(LEARNERS)}."
            raise InvalidInput("BAD_SETTING", message, "--learners")
        if name in _NETWORKS:
            require_torch(name)
        if name == ATTENTION and not has_couriers:
            raise InvalidInput("BAD_SETTING", "attention needs --couriers.", "--learners")
    if asked:
        return list(dict.fromkeys(asked)), []
    if not has_torch():
        note = f"Without torch, the extra `deep`, these are left out: {', '.join(_NETWORKS)}."
        return [name for name in LEARNERS if name not in _NETWORKS], [note]
    if not has_couriers:
        note = "Without candidate couriers (--couriers), attention is left out."
        return [name for name in LEARNERS if name != ATTENTION], [note]
    return list(LEARNERS), []
