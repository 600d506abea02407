"""Chooses among a domain's learners by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shunlu.errors import InvalidInput
from shunlu.learning.deep import has_torch, require_torch

Fit = TypeVar("Fit", bound=Callable[..., Any])


@dataclass(frozen=True)
class Learner(Generic[Fit]):
    fit: Fit
    needs_torch: bool = False
    """If so, `fit` must import torch only when it is called."""
    is_default: bool = True
    """Whether it runs when the user names no learner."""


Learners = Mapping[str, Learner[Any]]


def installed(learners: Learners) -> list[str]:
    return [name for name, learner in learners.items() if has_torch() or not learner.needs_torch]


def select(
    learners: Learners, asked: Sequence[str], unknown: Callable[[str], InvalidInput]
) -> list[str]:
    """Returns the names asked for, in any letter case, or else the installed defaults.

    `unknown` makes the error for a wrong name, since each command has its own public reason.
    """
    names = list(dict.fromkeys(name.casefold() for name in asked))
    for name in names:
        if name not in learners:
            raise unknown(name)
        if learners[name].needs_torch:
            require_torch(name)
    return names or [name for name in installed(learners) if learners[name].is_default]


def torch_notes(learners: Learners) -> list[str]:
    """Returns a note that names the default learners that cannot run here, if there are any."""
    usable = installed(learners)
    if absent := [
        name for name, each in learners.items() if each.is_default and name not in usable
    ]:
        return [f"Without torch, the extra `deep`, these are left out: {', '.join(absent)}."]
    return []
