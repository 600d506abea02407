"""Batch inference for a table of orders."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shunlu.errors import ShunluError
from shunlu.eta.features import OrderFeatures
from shunlu.eta.model import DeliveryEstimate, EtaModel
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import NO_REAL_TIME, DeliveryEvent
from shunlu.eta.replay import replay_features
from shunlu.models.explanations import as_text
from shunlu.roads.network import Roads
from shunlu.tables import Table
from shunlu.tables.database import Values

_ROWS_AT_ONCE = 5000
_FALLBACKS = {
    "NO_REAL_TIME": "had no real-time features, which need recent events in --history",
    "NO_DISTANCE": "had neither distance_m nor both places",
    "NO_COURIERS": "had neither candidates (--couriers) nor courier_distance_m",
    "NO_ROAD_TIME": "had no road time, which needs --roads and both places on that map",
    "NO_DUTY_EVENTS": "had no count of the couriers on duty, which comes from --duty",
    "NEW_MERCHANT": "are from new merchants, and used the profile of their area and goods",
    "MISSING_FEATURES": "had a blank or a new category in {missing}",
    "OUT_OF_RANGE": "were far outside the training data's range in {out_of_range}",
    "UNCALIBRATED": "have total_s as p50 and p90, since the model was imported with no calibration",
    "NO_EXPLANATION": "are not explained: train the model again",
}


def estimate_all(
    model: EtaModel,
    orders: Sequence[DeliveryOrder],
    roads: Roads | None,
    events: Sequence[DeliveryEvent] = (),
) -> list[DeliveryEstimate]:
    """Raises the error of any order that cannot be estimated."""
    estimates = []
    for each in estimate_rows(model, model.extract(orders, roads), events):
        if isinstance(each, ShunluError):
            raise each
        estimates.append(each)
    return estimates


def estimate_rows(
    model: EtaModel,
    rows: Sequence[OrderFeatures],
    events: Sequence[DeliveryEvent] = (),
    *,
    explain: bool = False,
) -> list[DeliveryEstimate | ShunluError]:
    """Each order sees only the events from before it was placed."""
    real_time = (
        replay_features(events, rows, model.signals) if events else [NO_REAL_TIME] * len(rows)
    )
    batches = (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE))
    parts = (model.estimate_each(rows[at], real_time[at], explain=explain) for at in batches)
    return [each for part in parts for each in part]


def write_estimates(
    out: Path, table: Table, model: EtaModel, found: Mapping[int, DeliveryEstimate]
) -> None:
    names = [*model.stages, "total", "total_p50", "total_p90", "spread"]
    times_s = np.full((len(table), len(names)), np.nan)
    headings = ["new_merchant", "fallbacks", "missing_features", "out_of_range_features"]
    if any(each.contributions for each in found.values()):
        headings.append("contributions")
    texts = {heading: [""] * len(table) for heading in (*headings, "error")}
    for row, each in found.items():
        # Stages round down and totals up, which keeps the wait's cap and the total's lower bound.
        stages_s = [math.floor(10 * stage_s) / 10 for stage_s in each.stages_s]
        totals_s = each.total_s, each.total_p50_s, each.total_p90_s, each.spread_s
        times_s[row] = [*stages_s, *(math.ceil(10 * total_s) / 10 for total_s in totals_s)]
        lists = map(" ".join, (each.fallbacks, *each.faults))
        cells = str(each.is_new_merchant).lower(), *lists, as_text(each.contributions, "+.1f")
        for heading, cell in zip(headings, cells, strict=False):
            texts[heading][row] = cell
    for row, error in table.problems.items():
        texts["error"][row] = f"{error.reason}: {error}"
    added: dict[str, Values] = {f"{n}_s": c for n, c in zip(names, times_s.T, strict=True)}
    table.write_with(out, {**added, **texts})


def fallback_notes(
    model: EtaModel, orders: Sequence[DeliveryOrder], estimates: Sequence[DeliveryEstimate]
) -> list[str]:
    counts = Counter(reason for each in estimates for reason in each.fallbacks)
    faults = dict.fromkeys(each.faults for each in estimates)
    named = {
        kind: ", ".join(dict.fromkeys(name for each in faults for name in getattr(each, kind)))
        for kind in ("missing", "out_of_range")
    }
    notes = [
        f"{count:,} orders {_FALLBACKS[reason].format(**named)} ({reason})."
        for reason, count in counts.items()
    ]
    if earlier := sum(order.placed_s <= model.config.trained_until_s for order in orders):
        notes.append(
            f"{earlier:,} orders were placed before the training data ended, so their errors will "
            "look too small. For a backtest, train only on earlier deliveries."
        )
    return notes
