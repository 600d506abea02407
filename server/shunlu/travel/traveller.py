"""All that is stored about a user: the latest actions of each group, in order of time."""

from bisect import bisect_left
from collections.abc import Iterable
from enum import IntEnum
from math import inf
from struct import Struct

import msgspec
import numpy as np

from shunlu.travel.actions import INTERACTIONS, PURCHASES, STRENGTH, Action, ActionKind
from shunlu.travel.points import point_of
from shunlu.units import DAY_S
from shunlu_kernels.travel_history import ACTION, StructArray

# Only the last location in each slot of this length is kept.
_LOCATION_SLOT_S = DAY_S / 8
_ACTION = Struct(f"{len(ACTION.names or ())}d")


class ActionGroup(IntEnum):
    """Each group has its own capacity, so that a flood of clicks evicts no booking."""

    VIEWS, BROWSING, SEARCHES, BOOKINGS, VISITS, LOCATIONS = range(6)


CAPACITY = (100, 400, 50, 200, 500, 240)
_GROUP = dict.fromkeys(ActionKind, ActionGroup.BROWSING) | {
    ActionKind.VIEW: ActionGroup.VIEWS,
    ActionKind.SEARCH: ActionGroup.SEARCHES,
    ActionKind.BUY: ActionGroup.BOOKINGS,
    ActionKind.CANCEL: ActionGroup.BOOKINGS,
    ActionKind.VISIT: ActionGroup.VISITS,
    ActionKind.LOCATION: ActionGroup.LOCATIONS,
}
_KIND_FIELDS = {
    kind: (
        STRENGTH[kind],
        kind in INTERACTIONS,
        kind in (ActionKind.CART, ActionKind.WISH),
        kind in PURCHASES,
        kind in (ActionKind.LOCATION, ActionKind.VISIT),
    )
    for kind in ActionKind
}


class Profile(msgspec.Struct, frozen=True, array_like=True):
    """These facts about a user remain after the actions that gave them are evicted."""

    first_s: float = inf
    traits: tuple[str, ...] = ()
    traits_s: float = -inf


class Traveller:
    """A user's history. Adding actions is idempotent, and their order does not matter."""

    __slots__ = ("_action_bytes", "actions", "groups", "profile")

    def __init__(self, profile: Profile | None = None, actions: Iterable[Action] = ()) -> None:
        self.profile = profile or Profile()
        self.actions = list(actions)
        self.groups: list[list[Action]] = [[] for _ in ActionGroup]
        for action in self.actions:
            self.groups[_GROUP[action.kind]].append(action)
        self._action_bytes = bytearray(b"".join(map(_packed, self.actions)))

    def action_array(self) -> StructArray:
        """Returns a copy of the actions, as a structured array for the kernels."""
        return np.frombuffer(self._action_bytes.copy(), ACTION)

    def first_interaction_s(self, item_id: str) -> float | None:
        for action in self.actions:
            if action.item_id == item_id and action.kind in INTERACTIONS:
                return action.time_s
        return None

    def add(self, action: Action) -> bool:
        """Returns False for a duplicate, and for an action that newer ones have displaced."""
        action = self._update_profile(action)
        group, capacity = self.groups[_GROUP[action.kind]], CAPACITY[_GROUP[action.kind]]
        at = bisect_left(group, identity(action), key=identity)
        if at < len(group) and _slot(group[at]) == _slot(action):
            return False
        if at and _slot(group[at - 1]) == _slot(action):
            at -= 1
            self._drop(group.pop(at))
        group.insert(at, action)
        place = bisect_left(self.actions, identity(action), key=identity)
        self.actions.insert(place, action)
        self._action_bytes[place * _ACTION.size : place * _ACTION.size] = _packed(action)
        if len(group) > capacity:
            self._drop(group.pop(0))
            return at > 0
        return True

    def _drop(self, action: Action) -> None:
        place = bisect_left(self.actions, identity(action), key=identity)
        del self.actions[place]
        del self._action_bytes[place * _ACTION.size : (place + 1) * _ACTION.size]

    def _update_profile(self, action: Action) -> Action:
        old = self.profile
        if action.time_s < old.first_s:
            self.profile = old = Profile(action.time_s, old.traits, old.traits_s)
        if not action.traits:
            return action
        if (action.time_s, action.traits) > (old.traits_s, old.traits):
            self.profile = Profile(old.first_s, action.traits, action.time_s)
        return msgspec.structs.replace(action, traits=())


def identity(action: Action) -> tuple[object, ...]:
    """Returns the key by which a user's actions are sorted and deduplicated."""
    kind = action.kind
    return action.time_s, kind, action.item_id or action.topics, action.start_s or 0


def _slot(action: Action) -> object:
    return (
        action.time_s // _LOCATION_SLOT_S
        if action.kind is ActionKind.LOCATION
        else identity(action)
    )


def _packed(action: Action) -> bytes:
    return _ACTION.pack(action.time_s, *_KIND_FIELDS[action.kind], *point_of(action.place))
