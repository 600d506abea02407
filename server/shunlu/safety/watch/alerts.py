from enum import StrEnum

import msgspec

from shunlu.geo import Place
from shunlu.safety.explanations import RULES, Reason


class AlertKind(StrEnum):
    """The kinds are in the order of the kernel's numbers."""

    DEVIATION = "deviation"
    ABNORMAL_STOP = "abnormal_stop"
    PHONES_APART = "phones_apart"
    LOST_SIGNAL = "lost_signal"
    DISTRESS = "distress"


class Alert(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An alert reports one episode. Its times are GPS times, which late points may correct."""

    id: str
    trip_id: str
    kind: AlertKind
    start_s: float
    time_s: float
    """The episode crossed the threshold at this time."""
    end_s: float | None
    place: Place | None
    """The car was here at that time, if it had reported any position."""
    reasons: tuple[Reason, ...]
    rider_id: str = ""
    source: str = RULES
    chance: float | None = None
