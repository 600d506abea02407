"""The funnel graph, and its labels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput


class Edge(NamedTuple):
    """An edge is a step's probability, given that the step before was taken, or was skipped."""

    step: int
    after_skip: bool


class StepLabels(NamedTuple):
    values: NDArray[np.bool_]  # [impressions, steps]
    implied: dict[str, int]  # For each step that a later one implied, in how many impressions.

    @property
    def notes(self) -> list[str]:
        return [
            f"Impressions with a later step but no {step}: {count:,}. They count as having it."
            for step, count in self.implied.items()
        ]


@dataclass(frozen=True)
class Funnel:
    """The steps after an impression, in order. A user who misses a required step drops out."""

    steps: tuple[str, ...]
    optional: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not self.steps:
            raise InvalidInput("BAD_FUNNEL", "A funnel needs one or more steps.")

    @property
    def edges(self) -> list[Edge]:
        """Lists what a model predicts. A step has two edges if the one before is optional."""
        edges = [Edge(0, False)]
        for step, before in enumerate(self.steps[:-1], 1):
            edges.append(Edge(step, False))
            if before in self.optional:
                edges.append(Edge(step, True))
        return edges

    @property
    def name(self) -> str:
        """Returns the literature's name for a model of this shape."""
        forks = len(self.edges) - len(self.steps)
        return {0: "ESMM", 1: "ESM²"}.get(forks, "HM³") if self.steps[1:] else "one step"

    def keeping(self, steps: Collection[str]) -> Self:
        """Returns the funnel of a log that has only these steps."""
        kept = tuple(step for step in self.steps if step in steps)
        return type(self)(kept, self.optional & {*kept})

    def label(self, happened: Mapping[str, NDArray[np.bool_]]) -> StepLabels:
        """Labels each impression from the steps that it has an action of, ignoring other keys.

        A step implies the ones before it that are not optional: a purchase with no click is taken
        for a click that went unrecorded. To drop it would lose the rarest label there is.
        """
        recorded = np.column_stack([happened[step] for step in self.steps]).astype(np.bool_)
        this_or_later = np.logical_or.accumulate(recorded[:, ::-1], axis=1)[:, ::-1]
        values = np.where([step in self.optional for step in self.steps], recorded, this_or_later)
        counts = (values & ~recorded).sum(axis=0).tolist()
        return StepLabels(
            values, {step: n for step, n in zip(self.steps, counts, strict=True) if n}
        )

    def edge_rates(self, labels: NDArray[np.bool_]) -> list[float]:
        """Returns the share who took each edge, with add-one smoothing."""
        rates = []
        for step, after_skip in self.edges:
            gates = [at for at in range(step) if self.steps[at] not in self.optional]
            reached = labels[:, gates].all(axis=1)
            if step:
                reached &= labels[:, step - 1] != after_skip
            rates.append(float((labels[reached, step].sum() + 1) / (reached.sum() + 2)))
        return rates


SHOPPING = Funnel(("click", "micro", "deciding", "buy"), frozenset({"micro", "deciding"}))
"""HM³. Without micro actions it is ESM², and without deciding ones as well, ESMM."""

MATCHING = Funnel(("clicked", "accepted", "completed"))
