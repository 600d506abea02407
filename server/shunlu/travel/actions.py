"""A traveller's actions, from which all of their state is derived."""

from enum import IntEnum

import msgspec

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.limits import check_at_most, check_id
from shunlu.units import DAY_S

MAX_TRAITS = 16
MAX_TOPIC_BYTES = 128
MAX_TRIP_DAYS = 366
_LAST_START_S = 4_133_980_800
FACETS = ("category", "destination", "activity")


class ActionKind(IntEnum):
    """The kinds of action. Their numbers are stored, and are those of the API."""

    VIEW = 1  # The item was shown: an impression.
    CLICK = 2
    SEARCH = 3
    CART = 4
    WISH = 5
    BUY = 6
    LOCATION = 7
    VISIT = 8
    CANCEL = 9
    REVIEW = 10
    QUESTION = 11
    CHAT = 12


class Purpose(IntEnum):
    UNKNOWN = 0
    BUSINESS = 1
    LEISURE = 2


# These weights say how much interest each kind of action shows.
STRENGTH = dict.fromkeys(ActionKind, 1.0) | {
    ActionKind.VIEW: 0.05,
    ActionKind.WISH: 2.0,
    ActionKind.CART: 3.0,
    ActionKind.BUY: 4.0,
    ActionKind.VISIT: 4.0,
    ActionKind.LOCATION: 0.0,
    ActionKind.CANCEL: 0.0,
}
WITHOUT_ITEM = frozenset((ActionKind.SEARCH, ActionKind.LOCATION))
# An interaction is something that the user does with an item, so an impression is not one.
INTERACTIONS = frozenset(ActionKind) - WITHOUT_ITEM - {ActionKind.VIEW, ActionKind.CANCEL}
PURCHASES = frozenset((ActionKind.BUY, ActionKind.VISIT))


class Action(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """An action is stored by position, so a new field goes last."""

    time_s: float
    kind: ActionKind
    item_id: str = ""
    place: Place | None = None
    """A location or a visit has the user's place. Other kinds have the item's or the trip's."""
    category: str = ""
    destination: str = ""
    activity: str = ""
    start_s: float | None = None
    end_s: float | None = None
    purpose: Purpose = Purpose.UNKNOWN
    traits: tuple[str, ...] = ()

    @property
    def topics(self) -> tuple[str, str, str]:
        return self.category, self.destination, self.activity


def normalised(text: str) -> str:
    """Folds the case of a topic or a trait, so that all its spellings are equal."""
    return text.strip().casefold()


def checked(action: Action) -> Action:
    if action.kind not in WITHOUT_ITEM:
        check_id(action.item_id, "item_id")
    elif action.item_id:
        action = msgspec.structs.replace(action, item_id="")
    if action.kind is ActionKind.LOCATION and action.place is None:
        raise InvalidInput("MISSING_PLACE", "a location needs one.", "place")
    for facet, topic in zip(FACETS, action.topics, strict=True):
        if topic:
            check_at_most(len(topic.encode()), MAX_TOPIC_BYTES, "bytes", facet)
    check_at_most(len(action.traits), MAX_TRAITS, "items", "traits")
    for trait in action.traits:
        check_at_most(len(trait.encode()), MAX_TOPIC_BYTES, "bytes", "traits")
    check_dates(action.start_s, action.end_s)
    return action


def check_dates(start_s: float | None, end_s: float | None, at: str = "") -> None:
    if start_s is not None and start_s > _LAST_START_S:
        raise InvalidInput("BAD_TIME", "is after the year 2100.", f"{at}start_time")
    if end_s is None:
        return
    if start_s is None:
        raise InvalidInput("BAD_TIME", "is needed with end_time.", f"{at}start_time")
    if not 0 <= end_s - start_s <= MAX_TRIP_DAYS * DAY_S:
        message = f"must be from start_time to {MAX_TRIP_DAYS} days after it."
        raise InvalidInput("BAD_TIME", message, f"{at}end_time")
