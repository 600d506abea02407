"""Slots and queries on the local calendar."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.subsidy.dictionary import MAX_CAMPAIGN_DAYS, Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

Integers = NDArray[np.int64]

_OFFSETS_CHANGE_EVERY_S = 900


def local_s(times_s: Floats | Integers, zone: ZoneInfo) -> Integers:
    """Returns seconds since 1970 on the local clock."""
    steps, step_of = np.unique(times_s // _OFFSETS_CHANGE_EVERY_S, return_inverse=True)
    moments = (datetime.fromtimestamp(s * _OFFSETS_CHANGE_EVERY_S, zone) for s in steps.tolist())
    offsets_s = np.array([(each.utcoffset() or timedelta()).total_seconds() for each in moments])
    return np.asarray(np.floor(times_s + offsets_s[step_of]), np.int64)


def weekday_of(local: Integers) -> Integers:
    """Monday is 0."""
    return (local // DAY_S + 3) % 7


def slot_of(times_s: Floats, slots: Slots) -> Integers:
    return ((times_s - slots.start_s) // slots.length_s).astype(np.int64)


def place_in_week(slot: Integers, slots: Slots, zone: ZoneInfo) -> tuple[Integers, Integers]:
    """Returns the slot of the day and the weekday of each slot, which may be negative."""
    local = local_s(slots.start_s + slot * slots.length_s, zone)
    return local % DAY_S // slots.length_s, weekday_of(local)


def campaign_slots(from_s: float, days: int, slot_minutes: int, zone: ZoneInfo) -> Slots:
    """Slots start at the first boundary from `from_s` on, counted from local midnight."""
    if slot_minutes < 1 or 1440 % slot_minutes:
        message = f"{slot_minutes} does not divide a day, as 15, 30, 60 and 120 do."
        raise InvalidInput("BAD_SETTING", message, "--slot-minutes")
    if not 1 <= days <= MAX_CAMPAIGN_DAYS:
        raise InvalidInput("BAD_SETTING", f"must be from 1 to {MAX_CAMPAIGN_DAYS}.", "--days")
    length_s, whole_s = 60 * slot_minutes, int(np.ceil(from_s))
    start_s = whole_s + -int(local_s(np.array([whole_s]), zone)[0]) % length_s
    if start_s % 60:
        raise InvalidInput("BAD_SETTING", "is from before standard time.", "--start")
    end_s = (datetime.fromtimestamp(start_s, zone) + timedelta(days)).timestamp()
    return Slots(start_s, length_s, round((end_s - start_s) / length_s))


def format_time(time_s: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M}"
