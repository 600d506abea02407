"""Starts the series that alerts watch at zero, or `increase` would miss the first failure."""

from collections.abc import Iterable, Sequence

from shunlu.rpc.runtime.metrics import Metrics
from shunlu.safety.chat.reader import FALLBACKS as _CHAT
from shunlu.store.records import DAMAGED, DISK_FULL, LOST

_CODES = "INTERNAL", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"
_REASONS = "INTERNAL", "OVERLOADED", "STORE_FAILED", DISK_FULL, DAMAGED, LOST
_OF_INPUTS = "MISSING_FEATURES", "OUT_OF_RANGE"
_ETA = (
    "NEW_MERCHANT",
    "NO_REAL_TIME",
    "NO_DUTY_EVENTS",
    "NO_DISTANCE",
    "NO_COURIERS",
    "NO_ROAD_TIME",
    *_OF_INPUTS,
    "UNCALIBRATED",
    "NO_EXPLANATION",
)
_AT_DOOR = "NO_MAP", "NO_WALKING_NETWORK"
_RANKED = "RULE_RANKED", *_OF_INPUTS
_SEARCHED = *_RANKED, "NO_EXPLANATION", *_AT_DOOR
_WATCH = "OFF_MAP", "MODEL_FAILED"
REJECTIONS = {
    "UpsertOrders": ("BOOK_FULL",),
    "UpsertTrips": ("BOOK_FULL",),
    "UpdateTraffic": ("TRAFFIC_FULL",),
}
FALLBACKS = {
    **dict.fromkeys(("MatchOrders", "BatchMatchOrders"), (*_SEARCHED, "OFF_ROAD")),
    **dict.fromkeys(("PlanTrip", "UpsertTrips", "CancelBooking", "CompleteStop"), ("OFF_ROAD",)),
    **dict.fromkeys(("MatchTrips", "BatchMatchTrips"), _SEARCHED),
    "CheckPair": (*_RANKED, *_AT_DOOR),
    "UpsertOrders": _AT_DOOR,
    "Assign": (*_RANKED, "TIME_LIMIT", "REPLY_FULL", "NO_WALKING_NETWORK"),
    "GetCoupons": ("NO_CAMPAIGN", DISK_FULL, LOST, "STORE_FAILED", "CONTENDED"),
    "GetSubsidy": (DISK_FULL,),
    "AssessRisk": ("SAFETY_RULES", *_OF_INPUTS, *_CHAT),
    "JudgeDispute": ("SAFETY_RULES", *_CHAT),
    "ReportProgress": (*_WATCH, "WATCH_FULL", "TRIP_OVER"),
    "ReportPoints": (*_WATCH, *_CHAT),
    "EndWatch": _WATCH,
    "PredictDeliveries": _ETA,
    "POST /predict/": ("NEW_MERCHANT", "NO_REAL_TIME", *_OF_INPUTS),
    "Recommend": ("MODEL_NOT_LOADED",),
}


def start_at_zero(
    metrics: Metrics, methods: Iterable[str], codes: Sequence[str] = _CODES, *, may_be_stale: bool
) -> None:
    for method in methods:
        for code in codes:
            metrics.calls(method, code)
        for reason in (*_REASONS, *REJECTIONS.get(method, ())):
            metrics.rejections(method, reason)
        for reason in FALLBACKS.get(method, ()):
            metrics.fallbacks(method, reason)
        if may_be_stale:
            metrics.fallbacks(method, "STALE")
