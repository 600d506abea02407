"""All that is kept of a user: the latest actions of each sort, in the order of their times."""

from bisect import bisect_left
from collections.abc import Iterable
from enum import IntEnum
from math import inf
from struct import Struct

import msgspec
import numpy as np

from shunlu.travel.actions import MEETINGS, PURCHASES, STRENGTH, Action, Kind
from shunlu.travel.points import point_of
from shunlu.units import DAY_S
from shunlu_kernels.travel_history import DEED, Records

# Of a stream of locations, only the last in each such stretch is kept.
_LOCATION_SLOT_S = DAY_S / 8
_DEED = Struct(f"{len(DEED.names or ())}d")


class Shelf(IntEnum):
    """Each has its own room, so that a flood of clicks pushes out no booking."""

    VIEWS, BROWSING, SEARCHES, BOOKINGS, VISITS, LOCATIONS = range(6)


ROOM = (100, 400, 50, 200, 500, 240)
_SHELF = dict.fromkeys(Kind, Shelf.BROWSING) | {
    Kind.VIEW: Shelf.VIEWS,
    Kind.SEARCH: Shelf.SEARCHES,
    Kind.BUY: Shelf.BOOKINGS,
    Kind.CANCEL: Shelf.BOOKINGS,
    Kind.VISIT: Shelf.VISITS,
    Kind.LOCATION: Shelf.LOCATIONS,
}
_MARKS = {
    kind: (
        STRENGTH[kind],
        kind in MEETINGS,
        kind in (Kind.CART, Kind.WISH),
        kind in PURCHASES,
        kind in (Kind.LOCATION, Kind.VISIT),
    )
    for kind in Kind
}


class Profile(msgspec.Struct, frozen=True, array_like=True):
    """What outlasts the actions that told of it."""

    first_s: float = inf
    traits: tuple[str, ...] = ()
    traits_s: float = -inf


class Traveller:
    """The same actions give the same traveller, however often and in whatever order they come."""

    __slots__ = ("_deeds", "actions", "profile", "shelves")

    def __init__(self, profile: Profile | None = None, actions: Iterable[Action] = ()) -> None:
        self.profile = profile or Profile()
        self.actions = list(actions)
        self.shelves: list[list[Action]] = [[] for _ in Shelf]
        for action in self.actions:
            self.shelves[_SHELF[action.kind]].append(action)
        self._deeds = bytearray(b"".join(map(_packed, self.actions)))

    def deeds(self) -> Records:
        """A copy of the actions, for the kernels."""
        return np.frombuffer(self._deeds.copy(), DEED)

    def first_met_s(self, item_id: str) -> float | None:
        for action in self.actions:
            if action.item_id == item_id and action.kind in MEETINGS:
                return action.time_s
        return None

    def add(self, action: Action) -> bool:
        """False for a repeat, and for one so old or so soon overtaken that it is not kept."""
        action = self._noted_in_profile(action)
        shelf, room = self.shelves[_SHELF[action.kind]], ROOM[_SHELF[action.kind]]
        at = bisect_left(shelf, identity(action), key=identity)
        if at < len(shelf) and _slot(shelf[at]) == _slot(action):
            return False
        if at and _slot(shelf[at - 1]) == _slot(action):
            at -= 1
            self._drop(shelf.pop(at))
        shelf.insert(at, action)
        place = bisect_left(self.actions, identity(action), key=identity)
        self.actions.insert(place, action)
        self._deeds[place * _DEED.size : place * _DEED.size] = _packed(action)
        if len(shelf) > room:
            self._drop(shelf.pop(0))
            return at > 0
        return True

    def _drop(self, action: Action) -> None:
        place = bisect_left(self.actions, identity(action), key=identity)
        del self.actions[place]
        del self._deeds[place * _DEED.size : (place + 1) * _DEED.size]

    def _noted_in_profile(self, action: Action) -> Action:
        old = self.profile
        if action.time_s < old.first_s:
            self.profile = old = Profile(action.time_s, old.traits, old.traits_s)
        if not action.traits:
            return action
        if (action.time_s, action.traits) > (old.traits_s, old.traits):
            self.profile = Profile(old.first_s, action.traits, action.time_s)
        return msgspec.structs.replace(action, traits=())


def identity(action: Action) -> tuple[object, ...]:
    """Two actions of a user that agree in all of it are one. It also puts them in order."""
    kind = action.kind
    return action.time_s, kind, action.item_id or action.topics, action.start_s or 0


def _slot(action: Action) -> object:
    return action.time_s // _LOCATION_SLOT_S if action.kind is Kind.LOCATION else identity(action)


def _packed(action: Action) -> bytes:
    return _DEED.pack(action.time_s, *_MARKS[action.kind], *point_of(action.place))
