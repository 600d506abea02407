"""Each item's decayed counts of interactions, and its availability. Nothing here names a user."""

import threading
from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from shunlu.travel.actions import INTERACTIONS, Action
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.traveller import Traveller
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

RECENT_S, USUAL_S = 3 * DAY_S, 30 * DAY_S
HALF_LIVES_S = (RECENT_S, USUAL_S, USUAL_S)
# A table's values grow with the time since it was made, and would overflow after eight years.
_TABLE_LIFE_S = 365 * DAY_S
# Subtracting every action from a count leaves a residue below this.
_ROUNDING_ERROR = 1e-9


class DecayedCounts(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An item's exponentially decayed counts: `recent` halves in 3 days, and `usual` in 30."""

    as_of_s: float = 0.0
    recent: float = 0.0
    usual: float = 0.0
    newcomers: float = 0.0
    """This decays like `usual`, and counts only each user's first interaction with the item."""
    available: bool | None = None
    """None leaves availability to the catalogue."""

    def counts_at(self, time_s: float) -> tuple[float, float, float]:
        age_s = time_s - self.as_of_s
        slow = 2 ** (-age_s / USUAL_S)
        return self.recent * 2 ** (-age_s / RECENT_S), self.usual * slow, self.newcomers * slow

    def trend_at(self, time_s: float) -> float:
        """Returns the recent rate over the usual one. Smoothing keeps a rare item near 1."""
        recent, usual, _ = self.counts_at(time_s)
        return (recent + 1) / (usual * RECENT_S / USUAL_S + 1)

    def plus(self, time_s: float, actions: int, newcomers: int) -> "DecayedCounts":
        as_of_s = max(self.as_of_s, time_s)
        added = DecayedCounts(time_s, actions, actions, newcomers).counts_at(as_of_s)
        sums = (a + b for a, b in zip(self.counts_at(as_of_s), added, strict=True))
        recent, usual, new = (each if each > _ROUNDING_ERROR else 0.0 for each in sums)
        return DecayedCounts(as_of_s if usual else 0.0, recent, usual, new, self.available)


NO_COUNTS = DecayedCounts()
CountsByItem = dict[str, DecayedCounts]


def apply_action(
    traveller: Traveller,
    action: Action,
    counts_of: Callable[[str], DecayedCounts],
    changes: CountsByItem,
) -> bool:
    """Adds an action to a traveller and to `changes`, and returns whether it was kept.

    The server and the trainer's replay both use this, so their features agree.
    """
    if action.kind not in INTERACTIONS:
        return traveller.add(action)
    first_s = traveller.first_interaction_s(action.item_id)
    if not traveller.add(action):
        return False
    counts = changes.get(action.item_id) or counts_of(action.item_id)
    is_first = first_s is None or action.time_s < first_s
    counts = counts.plus(action.time_s, 1, is_first)
    if is_first and first_s is not None:
        counts = counts.plus(first_s, 0, -1)
    changes[action.item_id] = counts
    return True


def counts_without(traveller: Traveller, counts_of: Callable[[str], DecayedCounts]) -> CountsByItem:
    changes: CountsByItem = {}
    for action in traveller.actions:
        if action.kind in INTERACTIONS:
            item_id = action.item_id
            counts = changes.get(item_id) or counts_of(item_id)
            changes[item_id] = counts.plus(action.time_s, -1, -(item_id not in changes))
    return changes


class PopularityTable:
    """The decayed counts as arrays in the order of a catalogue, all as of one time."""

    def __init__(self, catalogue: Catalogue, as_of_s: float) -> None:
        self.as_of_s = as_of_s
        self.counts: Floats = np.zeros((len(HALF_LIVES_S), len(catalogue)))
        self.closed = catalogue.closed.copy()
        self._rows, self._listed_closed = catalogue.rows, catalogue.closed
        self._totals = [0.0] * len(HALF_LIVES_S)

    def put(self, changes: Mapping[str, DecayedCounts]) -> None:
        for item_id, counts in changes.items():
            if (row := self._rows.get(item_id)) is not None:
                for kind, count in enumerate(counts.counts_at(self.as_of_s)):
                    self._totals[kind] += count - self.counts.item(kind, row)
                    self.counts[kind, row] = count
                is_open = counts.available
                self.closed[row] = self._listed_closed[row] if is_open is None else not is_open

    def blend_weights(self, prior_totals: list[float], now_s: float) -> list[tuple[float, float]]:
        """Returns the weights of the live and the prior counts, which blend them to a mean of 1.

        The prior, from training, fades out by the time that the live total is half of its own.
        """
        weights = []
        for total, prior, half_life_s in zip(self._totals, prior_totals, HALF_LIVES_S, strict=True):
            decay = 2 ** ((self.as_of_s - now_s) / half_life_s)
            live = max(total * decay, 0.0)
            prior_share = max(0.0, 1 - 2 * live / prior) if prior else 0.0
            scale = len(self.closed) / (1 + live + prior_share * prior)
            weights.append((decay * scale, prior_share * scale))
        return weights


class Popularity:
    """Every item's decayed counts, with a table of them for each catalogue in use."""

    def __init__(self) -> None:
        self._counts: CountsByItem = {}
        self._tables: WeakKeyDictionary[Catalogue, PopularityTable] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def of(self, item_id: str) -> DecayedCounts:
        return self._counts.get(item_id, NO_COUNTS)

    def put(self, changes: Mapping[str, DecayedCounts]) -> None:
        with self._lock:
            for item_id, counts in changes.items():
                if counts == NO_COUNTS:
                    self._counts.pop(item_id, None)
                else:
                    self._counts[item_id] = counts
            for catalogue, table in list(self._tables.items()):
                if any(s.as_of_s > table.as_of_s + _TABLE_LIFE_S for s in changes.values()):
                    del self._tables[catalogue]
                else:
                    table.put(changes)

    def table(self, catalogue: Catalogue, now_s: float) -> PopularityTable:
        table = self._tables.get(catalogue)
        if table is None or abs(now_s - table.as_of_s) > _TABLE_LIFE_S:
            with self._lock:
                table = PopularityTable(catalogue, now_s)
                table.put(self._counts)
                self._tables[catalogue] = table
        return table
