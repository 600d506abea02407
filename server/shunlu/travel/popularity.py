"""How much attention each item gets, and whether it is open. Nothing here names a user."""

import threading
from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from shunlu.travel.actions import MEETINGS, Action
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.traveller import Traveller
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

RECENT_S, USUAL_S = 3 * DAY_S, 30 * DAY_S
HALF_LIVES_S = (RECENT_S, USUAL_S, USUAL_S)
# A board's figures grow with the time since it was made, and would overflow after eight years.
_BOARD_LIFE_S = 365 * DAY_S
# What is left of a count once all has been taken back is rounding.
_DUST = 1e-9


class Standing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An item's counts, in which an action is worth half as much after each half-life."""

    as_of_s: float = 0.0
    recent: float = 0.0
    usual: float = 0.0
    newcomers: float = 0.0
    """As `usual`, of each user's first action on the item."""
    available: bool | None = None
    """None: as the catalogue has it."""

    def counts_at(self, time_s: float) -> tuple[float, float, float]:
        age_s = time_s - self.as_of_s
        slow = 2 ** (-age_s / USUAL_S)
        return self.recent * 2 ** (-age_s / RECENT_S), self.usual * slow, self.newcomers * slow

    def trend_at(self, time_s: float) -> float:
        """The recent rate over the usual one. One more action in each keeps a rare item near 1."""
        recent, usual, _ = self.counts_at(time_s)
        return (recent + 1) / (usual * RECENT_S / USUAL_S + 1)

    def plus(self, time_s: float, actions: int, newcomers: int) -> "Standing":
        as_of_s = max(self.as_of_s, time_s)
        added = Standing(time_s, actions, actions, newcomers).counts_at(as_of_s)
        sums = (a + b for a, b in zip(self.counts_at(as_of_s), added, strict=True))
        recent, usual, new = (each if each > _DUST else 0.0 for each in sums)
        return Standing(as_of_s if usual else 0.0, recent, usual, new, self.available)


NO_STANDING = Standing()
Changes = dict[str, Standing]


def fold(
    traveller: Traveller, action: Action, standing_of: Callable[[str], Standing], changes: Changes
) -> bool:
    """The one step of the server and of every replay. Says whether the action was kept."""
    if action.kind not in MEETINGS:
        return traveller.add(action)
    first_s = traveller.first_met_s(action.item_id)
    if not traveller.add(action):
        return False
    standing = changes.get(action.item_id) or standing_of(action.item_id)
    is_first = first_s is None or action.time_s < first_s
    standing = standing.plus(action.time_s, 1, is_first)
    if is_first and first_s is not None:
        standing = standing.plus(first_s, 0, -1)
    changes[action.item_id] = standing
    return True


def taken_back(traveller: Traveller, standing_of: Callable[[str], Standing]) -> Changes:
    changes: Changes = {}
    for action in traveller.actions:
        if action.kind in MEETINGS:
            item_id = action.item_id
            standing = changes.get(item_id) or standing_of(item_id)
            changes[item_id] = standing.plus(action.time_s, -1, -(item_id not in changes))
    return changes


class Board:
    """The standings by a catalogue's rows. Its counts are all as of one moment."""

    def __init__(self, catalogue: Catalogue, as_of_s: float) -> None:
        self.as_of_s = as_of_s
        self.counts: Floats = np.zeros((len(HALF_LIVES_S), len(catalogue)))
        self.closed = catalogue.closed.copy()
        self._rows, self._listed_closed = catalogue.rows, catalogue.closed
        self._totals = [0.0] * len(HALF_LIVES_S)

    def put(self, changes: Mapping[str, Standing]) -> None:
        for item_id, standing in changes.items():
            if (row := self._rows.get(item_id)) is not None:
                for kind, count in enumerate(standing.counts_at(self.as_of_s)):
                    self._totals[kind] += count - self.counts.item(kind, row)
                    self.counts[kind, row] = count
                is_open = standing.available
                self.closed[row] = self._listed_closed[row] if is_open is None else not is_open

    def shares(self, prior_totals: list[float], now_s: float) -> list[tuple[float, float]]:
        """What to multiply each live count and each of training's by, for a mean of 1.

        Training's counts stand in until the server has seen half as much itself.
        """
        shares = []
        for total, prior, half_life_s in zip(self._totals, prior_totals, HALF_LIVES_S, strict=True):
            fade = 2 ** ((self.as_of_s - now_s) / half_life_s)
            live = max(total * fade, 0.0)
            filling = max(0.0, 1 - 2 * live / prior) if prior else 0.0
            scale = len(self.closed) / (1 + live + filling * prior)
            shares.append((fade * scale, filling * scale))
        return shares


class Popularity:
    def __init__(self) -> None:
        self._standings: Changes = {}
        self._boards: WeakKeyDictionary[Catalogue, Board] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def of(self, item_id: str) -> Standing:
        return self._standings.get(item_id, NO_STANDING)

    def put(self, changes: Mapping[str, Standing]) -> None:
        with self._lock:
            for item_id, standing in changes.items():
                if standing == NO_STANDING:
                    self._standings.pop(item_id, None)
                else:
                    self._standings[item_id] = standing
            for catalogue, board in list(self._boards.items()):
                if any(s.as_of_s > board.as_of_s + _BOARD_LIFE_S for s in changes.values()):
                    del self._boards[catalogue]
                else:
                    board.put(changes)

    def board(self, catalogue: Catalogue, now_s: float) -> Board:
        board = self._boards.get(catalogue)
        if board is None or abs(now_s - board.as_of_s) > _BOARD_LIFE_S:
            with self._lock:
                board = Board(catalogue, now_s)
                board.put(self._standings)
                self._boards[catalogue] = board
        return board
