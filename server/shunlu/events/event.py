from enum import StrEnum

import msgspec


class Kind(StrEnum):
    POSTED = "posted"
    EXPIRED = "expired"
    SHOWN = "shown"
    CLICKED = "clicked"
    ACCEPTED = "accepted"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class Event(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Events are stored by position, so new fields go at the end, with defaults."""

    kind: Kind
    time_s: float
    item_id: str
    topic: str = ""
    """This is the kind of item, such as "order". It is empty if the response was not cached."""
    request_id: str = ""
    user_id: str = ""
    """This user made the search or the posting."""
    cell: int = 0
    """The user's journey starts in this H3 cell."""
    position: int = 0
    figures: tuple[float, float] | None = None
    """A shown item has two values, which real-time features average over the item's viewers."""
    starts_s: float | None = None
    due_s: float | None = None
    """A posting's outcome is known by this time."""
