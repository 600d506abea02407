"""The moments of a delivery, and the stages between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

MOMENTS = ("placed", "accepted", "arrived", "picked_up", "reached", "delivered")
PLACED, ACCEPTED, ARRIVED, PICKED_UP, REACHED, DELIVERED = range(len(MOMENTS))
STAGES = ("accept", "to_pickup", "wait", "ride", "handover")
WAIT, TOTAL = "wait", "total"


class Span(NamedTuple):
    """The time from one moment to a later one."""

    name: str
    start: int
    end: int


def spans_between(moments: Sequence[int]) -> list[Span]:
    """Each stage, and then the total. Stages with no known moment between them are one."""
    stages = [Span("_and_".join(STAGES[a:b]), a, b) for a, b in pairwise(moments)]
    return [*stages, Span(TOTAL, moments[0], moments[-1])]


def merger_notes(spans: Sequence[Span]) -> list[str]:
    *stages, total = spans
    notes = [
        f"Without {' or '.join(f'{moment}_at' for moment in MOMENTS[start + 1 : end])}, "
        f"the stages {' and '.join(STAGES[start:end])} are learnt as one: {name}."
        for name, start, end in stages
        if end - start > 1
    ]
    return [*notes, f"The total runs from placed_at to {MOMENTS[total.end]}_at."]
