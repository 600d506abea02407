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
    """It is stored by position, so new fields go at the end, with defaults."""

    kind: Kind
    time_s: float
    item_id: str
    topic: str = ""
    """The kind of item, such as "order". Empty if its response is no longer in memory."""
    request_id: str = ""
    user_id: str = ""
    """Who asked, or who posted."""
    cell: int = 0
    """The H3 cell in which that user starts."""
    position: int = 0
    figures: tuple[float, float] | None = None
    """For a shown item, these are the figures that its domain averages over the item's viewers."""
    starts_s: float | None = None
    due_s: float | None = None
    """A posting's outcome is known by this time."""
