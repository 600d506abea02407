from enum import StrEnum

import msgspec

from shunlu.geo import Place
from shunlu.safety.explanations import Reason

RULES = "rules"


class AlertKind(StrEnum):
    """In the order of the kernel's numbers."""

    DEVIATION = "deviation"
    ABNORMAL_STOP = "abnormal_stop"
    PHONES_APART = "phones_apart"
    LOST_SIGNAL = "lost_signal"


class Alert(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One episode. Its times are the points' own, and late points may correct them."""

    id: str
    trip_id: str
    kind: AlertKind
    start_s: float
    time_s: float
    """When it came to deserve an alert."""
    end_s: float | None
    place: Place | None
    """Of the car at that time, if it had reported any."""
    reasons: tuple[Reason, ...]
    rider_id: str = ""
    source: str = RULES
    chance: float | None = None
