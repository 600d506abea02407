"""Checks a caller's speeds against the map, and says which it skips and why."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.live_traffic.speeds import Form, SpeedRows
from shunlu.roads.pieces import Ids, PieceIndex
from shunlu.roads.way_speeds import MAX_SPEED_KMH, MIN_SPEED_KMH
from shunlu.units import DAY_S

DEFAULT_EXPIRY_S = 30 * 60
MAX_EXPIRY_DAYS = 366
UNKNOWN_WAY, UNKNOWN_NODE_PAIR, NO_NODE_IDS = "UNKNOWN_WAY", "UNKNOWN_NODE_PAIR", "NO_NODE_IDS"
UNKNOWN_ROADS = UNKNOWN_WAY, UNKNOWN_NODE_PAIR, NO_NODE_IDS
WHY_SKIPPED = {
    "MISSING_SPEED": "the speed is unset or NaN.",
    "BAD_SPEED": f"the speed is not from 0 to {MAX_SPEED_KMH} km/h.",
    "BAD_DIRECTION": "the direction is not forward, backward or both.",
    UNKNOWN_WAY: "the map has no such way that cars drive in that direction.",
    UNKNOWN_NODE_PAIR: "no way of the map leads a car from the first node to the second.",
    NO_NODE_IDS: (
        "the roads folder is of format 1, which has no node ids. Run `shunlu roads build` on the "
        "map again, or give speeds by way."
    ),
}


class GivenWaySpeeds(NamedTuple):
    way_ids: Ids
    directions: NDArray[np.bool_]
    """A row says whether the speed holds forward, and whether backward."""
    speeds_kmh: NDArray[np.float32]


class Skipped(NamedTuple):
    form: Form
    reason: str
    rows: Ids


class CheckedSpeeds(NamedTuple):
    rows: SpeedRows
    applied_count: int
    skipped: list[Skipped]


def checked_expiry_s(expires_s: float | None, now_s: float) -> float:
    if expires_s is None:
        return now_s + DEFAULT_EXPIRY_S
    if expires_s <= now_s:
        message = f"the update expired {now_s - expires_s:,.0f} s ago, by the server's clock."
        raise InvalidInput("ALREADY_EXPIRED", message, "expire_time")
    if expires_s > now_s + MAX_EXPIRY_DAYS * DAY_S:
        message = f"is more than {MAX_EXPIRY_DAYS} days from now."
        raise InvalidInput("TOO_LARGE", message, "expire_time")
    return expires_s


def checked_ways(given: GivenWaySpeeds, index: PieceIndex, *, clear: bool) -> CheckedSpeeds:
    given_row, is_backward = np.nonzero(given.directions)
    way_ids = given.way_ids[given_row]
    # A one-way street keeps its other direction too, which a new map may open.
    is_known = np.zeros(len(given.way_ids), np.bool_)
    if len(way_ids):
        is_known[given_row[index.segments_of_ways(way_ids, is_backward)[0]]] = True
    has_direction = given.directions[:, 0] | given.directions[:, 1]
    faults = {"BAD_DIRECTION": ~has_direction, UNKNOWN_WAY: ~is_known}
    speeds_kmh, is_good, skipped = _sifted("ways", given.speeds_kmh, faults, clear=clear)
    rows = SpeedRows("ways", np.column_stack([way_ids, is_backward]), speeds_kmh[given_row])
    return CheckedSpeeds(rows[is_good[given_row]], int(is_good.sum()), skipped)


def checked_node_pairs(given: SpeedRows, index: PieceIndex, *, clear: bool) -> CheckedSpeeds:
    is_known = np.zeros(len(given), np.bool_)
    if len(given):
        is_known[given.pieces(index).rows] = True
    faults = {UNKNOWN_NODE_PAIR if index.has_node_ids else NO_NODE_IDS: ~is_known}
    speeds_kmh, is_good, skipped = _sifted(given.form, given.speeds_kmh, faults, clear=clear)
    rows = SpeedRows(given.form, given.keys, speeds_kmh)
    return CheckedSpeeds(rows[is_good], int(is_good.sum()), skipped)


def _sifted(
    form: Form,
    speeds_kmh: NDArray[np.float32],
    faults: dict[str, NDArray[np.bool_]],
    *,
    clear: bool,
) -> tuple[NDArray[np.float32], NDArray[np.bool_], list[Skipped]]:
    """Returns the speeds to store, which rows are good, and the others by their first fault."""
    if clear:
        speeds_kmh = np.full_like(speeds_kmh, np.nan)
    else:
        is_bad = (speeds_kmh < 0) | (speeds_kmh > MAX_SPEED_KMH)
        faults = {"MISSING_SPEED": np.isnan(speeds_kmh), "BAD_SPEED": is_bad, **faults}
        # A queue that hardly moves is still no closure, and its time must stay finite.
        speeds_kmh = np.where(speeds_kmh > 0, np.maximum(speeds_kmh, MIN_SPEED_KMH), speeds_kmh)
    is_good, skipped = np.ones(len(speeds_kmh), np.bool_), []
    for reason, has_fault in faults.items():
        if len(rows := np.flatnonzero(is_good & has_fault)):
            skipped.append(Skipped(form, reason, rows))
            is_good[rows] = False
    return speeds_kmh, is_good, skipped
