"""The milestones of a delivery, and the stages between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

MILESTONES = ("placed", "accepted", "arrived", "picked_up", "reached", "delivered")
PLACED, ACCEPTED, ARRIVED, PICKED_UP, REACHED, DELIVERED = range(len(MILESTONES))
STAGES = ("accept", "to_pickup", "wait", "ride", "handover")
WAIT, TOTAL = "wait", "total"


class Span(NamedTuple):
    """A span runs from one milestone to a later one. It is a stage, merged stages or the total."""

    name: str
    start: int
    end: int


def spans_between(milestones: Sequence[int]) -> list[Span]:
    """Returns each stage and then the total. Stages with no milestone between them are merged."""
    stages = [Span("_and_".join(STAGES[a:b]), a, b) for a, b in pairwise(milestones)]
    return [*stages, Span(TOTAL, milestones[0], milestones[-1])]


def stage_notes(spans: Sequence[Span]) -> list[str]:
    *stages, total = spans
    notes = [
        f"Without {' or '.join(f'{milestone}_at' for milestone in MILESTONES[start + 1 : end])}, "
        f"{end - start} stages are merged into one: {name}."
        for name, start, end in stages
        if end - start > 1
    ]
    return [*notes, f"The total runs from placed_at to {MILESTONES[total.end]}_at."]


def wait_index(spans: Sequence[Span]) -> int | None:
    """Returns None if the wait is merged with another stage, or is not measured."""
    return next((at for at, span in enumerate(spans) if span.name == WAIT), None)
