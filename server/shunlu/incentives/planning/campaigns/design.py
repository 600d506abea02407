"""Who is sent to, and who is held out to compare them with."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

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


class Sizes(NamedTuple):
    sends: int
    holdout_share: float
    """Of `sends`: the size of each half of the random slice, and of the weekly holdout."""

    @property
    def small(self) -> int:
        return max(1, round(self.sends * self.holdout_share))


def trial(shuffled: Rows, uplift: NDArray[np.float32], sizes: Sizes) -> dict[Group, Rows]:
    """Half of the sends go to users chosen at random, and half to the model's best."""
    by_model = (sizes.sends + 1) // 2
    groups, rest = _with_slice(shuffled, sizes, needed=4 * by_model)
    a1, a2, b1, b2 = np.array_split(rest, 4)
    return groups | {
        Group.RANDOM_SENT: a1[: sizes.sends - by_model],
        Group.RANDOM_HELD: a2[: sizes.sends - by_model],
        Group.BEST_SENT: best_rows(b1, uplift, by_model),
        Group.BEST_HELD: best_rows(b2, uplift, by_model),
    }


def weekly(shuffled: Rows, uplift: NDArray[np.float32], sizes: Sizes) -> dict[Group, Rows]:
    """All sends go to the model's best, of whom a few more are held out at random."""
    wanted = sizes.sends + sizes.small
    groups, rest = _with_slice(shuffled, sizes, needed=wanted)
    best = rest[np.isin(rest, best_rows(rest, uplift, wanted))]  # Still shuffled.
    held = -(-len(best) * sizes.small // wanted)
    return groups | {Group.BEST_SENT: best[held:], Group.BEST_HELD: best[:held]}


def group_rows(groups: Mapping[Group, Rows]) -> list[tuple[str, str, str]]:
    return [
        (group, f"{len(groups[group]):,}", group.name.lower().replace("_", ", "))
        for group in Group
        if group in groups
    ]


def _with_slice(shuffled: Rows, sizes: Sizes, needed: int) -> tuple[dict[Group, Rows], Rows]:
    sent, held, rest = np.split(shuffled, [sizes.small, 2 * sizes.small])
    if len(rest) < needed:
        message = (
            f"{sizes.sends:,} needs an audience of {needed + 2 * sizes.small:,}, with those who "
            f"are held out, and this one has {len(shuffled):,}."
        )
        raise InvalidInput("SMALL_AUDIENCE", message, "--count")
    return {Group.SLICE_SENT: sent, Group.SLICE_HELD: held}, rest
