"""Assignment of users to treated groups and their holdouts.

`small` is the size of each half of the random slice, and of the weekly holdout.
"""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.audience import best_rows

Rows = NDArray[np.intp]


class Group(StrEnum):
    RANDOM_SENT = "A1"
    RANDOM_HELD = "A2"
    BEST_SENT = "B1"
    BEST_HELD = "B2"
    SLICE_SENT = "slice_sent"
    SLICE_HELD = "slice_held"


SENT = (Group.RANDOM_SENT, Group.BEST_SENT, Group.SLICE_SENT)
_MEANINGS = {
    Group.RANDOM_SENT: "chosen at random, and sent to",
    Group.RANDOM_HELD: "the holdout of A1",
    Group.BEST_SENT: "chosen by the model, and sent to",
    Group.BEST_HELD: "the holdout of B1",
    Group.SLICE_SENT: "a random sample for the next model, sent to",
    Group.SLICE_HELD: "the holdout of slice_sent",
}


def trial(shuffled: Rows, uplift: NDArray[np.float32], sends: int, small: int) -> dict[Group, Rows]:
    """Half of the sends go to users chosen at random, and half to the model's top users."""
    by_model = (sends + 1) // 2
    groups, rest = _with_slice(shuffled, sends, small, needed=4 * by_model)
    a1, a2, b1, b2 = np.array_split(rest, 4)
    return groups | {
        Group.RANDOM_SENT: a1[: sends - by_model],
        Group.RANDOM_HELD: a2[: sends - by_model],
        Group.BEST_SENT: best_rows(b1, uplift, by_model),
        Group.BEST_HELD: best_rows(b2, uplift, by_model),
    }


def weekly(
    shuffled: Rows, uplift: NDArray[np.float32], sends: int, small: int
) -> dict[Group, Rows]:
    """All sends go to the model's top users, a few of whom are held out at random."""
    wanted = sends + small
    groups, rest = _with_slice(shuffled, sends, small, needed=wanted)
    best = rest[np.isin(rest, best_rows(rest, uplift, wanted))]  # Still shuffled.
    held = -(-len(best) * small // wanted)
    return groups | {Group.BEST_SENT: best[held:], Group.BEST_HELD: best[:held]}


def group_rows(groups: Mapping[Group, Rows]) -> list[tuple[str, str, str]]:
    rows = ((each, f"{len(groups[each]):,}", _MEANINGS[each]) for each in Group if each in groups)
    return [("group", "users", "meaning"), *rows]


def _with_slice(
    shuffled: Rows, sends: int, small: int, needed: int
) -> tuple[dict[Group, Rows], Rows]:
    sent, held, rest = np.split(shuffled, [small, 2 * small])
    if len(rest) < needed:
        message = (
            f"{sends:,} needs an audience of {needed + 2 * small:,}, with those who "
            f"are held out, and this one has {len(shuffled):,}."
        )
        raise InvalidInput("SMALL_AUDIENCE", message, "--count")
    return {Group.SLICE_SENT: sent, Group.SLICE_HELD: held}, rest
