"""Batch inference for a table of orders."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shunlu.eta.model import NO_REAL_TIME, DeliveryEstimate, EtaModel
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import DeliveryEvent
from shunlu.eta.replay import replay_features
from shunlu.roads.network import Roads
from shunlu.tables import Table

_ROWS_AT_ONCE = 5000
_FALLBACKS = {
    "NO_REAL_TIME": "had no real-time features, which need recent events in --history",
    "NO_DISTANCE": "had neither distance_m nor both places",
    "NO_COURIERS": "had neither candidates (--couriers) nor courier_distance_m",
    "NO_ROAD_TIME": "had no road time, which needs --roads and both places on that map",
    "NO_DUTY_EVENTS": "had no count of the couriers on duty, which comes from --duty",
    "NEW_MERCHANT": "are from new merchants, and used the profile of their area and goods",
}


def estimate_all(
    model: EtaModel,
    orders: Sequence[DeliveryOrder],
    roads: Roads | None,
    events: Sequence[DeliveryEvent] = (),
) -> list[DeliveryEstimate]:
    """Each order sees only the events from before it was placed."""
    rows = model.extract(orders, roads)
    real_time = (
        replay_features(events, rows, model.signals) if events else [NO_REAL_TIME] * len(rows)
    )
    batches = (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE))
    return [each for batch in batches for each in model.estimate(rows[batch], real_time[batch])]


def write_estimates(
    out: Path, table: Table, model: EtaModel, found: dict[int, DeliveryEstimate]
) -> None:
    names = [*model.stages, "total", "total_p50", "total_p90", "spread"]
    times_s = np.full((len(table), len(names)), np.nan)
    is_new, fallbacks, errors = ([""] * len(table) for _ in range(3))
    for row, each in found.items():
        # Stages round down and totals up, which keeps the wait's cap and the total's lower bound.
        stages_s = [math.floor(10 * stage_s) / 10 for stage_s in each.stages_s]
        totals_s = each.total_s, each.total_p50_s, each.total_p90_s, each.spread_s
        times_s[row] = [*stages_s, *(math.ceil(10 * total_s) / 10 for total_s in totals_s)]
        is_new[row], fallbacks[row] = str(each.is_new_merchant).lower(), " ".join(each.fallbacks)
    for row, error in table.problems.items():
        errors[row] = f"{error.reason}: {error}"
    added = {f"{name}_s": column for name, column in zip(names, times_s.T, strict=True)}
    table.write_with(out, added | {"new_merchant": is_new, "fallbacks": fallbacks, "error": errors})


def fallback_notes(
    model: EtaModel, orders: Sequence[DeliveryOrder], estimates: Sequence[DeliveryEstimate]
) -> list[str]:
    counts = Counter(reason for each in estimates for reason in each.fallbacks)
    notes = [
        f"{count:,} orders {_FALLBACKS[reason]} ({reason})." for reason, count in counts.items()
    ]
    if earlier := sum(order.placed_s <= model.config.trained_until_s for order in orders):
        notes.append(
            f"{earlier:,} orders were placed before the training data ended, so their errors will "
            "look too small. For a backtest, train only on earlier deliveries."
        )
    return notes
