"""Builds offline user features: drivers' habits from the logs, and profiles from a table."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.features.profiles import Profiles, user_keys
from shunlu.matching.ranking.features import HABIT_MEASURES, HABITS, PROFILE_PREFIX
from shunlu.tables import Column, Table
from shunlu.units import DAY_S

MAX_PROFILE_COLUMNS = 200

PROFILE_COLUMNS = (
    Column("user_id", "text", synonyms=("driver_id", "rider_id", "id")),
    Column("as_of", "time", required=False),
)


def habits_by_day(logs: LogReader) -> Profiles:
    """Returns each driver's habits as of the end of each day on which an outcome became final."""
    sums = ", ".join(
        f"sum({name}) FILTER (accepted) AS {name}, count({name}) FILTER (accepted) AS n_{name}"
        for name in HABIT_MEASURES
    )
    means = ", ".join(
        f"(sum({name}) OVER so_far / nullif(sum(n_{name}) OVER so_far, 0))::FLOAT AS {name}"
        for name in HABIT_MEASURES
    )
    rows = logs.columns(
        f"""SELECT user_id, known_s, (sum(accepted) OVER so_far)::FLOAT AS accepted,
            (sum(accepted) OVER so_far / sum(shown) OVER so_far)::FLOAT AS acceptance,
            (sum(cancelled) OVER so_far / nullif(sum(accepted) OVER so_far, 0))::FLOAT
                AS cancellation,
            {means}
        FROM (
            SELECT user_id, ceil(settled_s / {DAY_S}) * {DAY_S} AS known_s, count() AS shown,
                count() FILTER (accepted) AS accepted, count() FILTER (cancelled) AS cancelled,
                {sums}
            FROM outcomes o
            WHERE topic = 'order' AND user_id != '' AND o.shown AND settled_s <= $end_s GROUP BY ALL
        ) WINDOW so_far AS (PARTITION BY user_id ORDER BY known_s)""",
        end_s=logs.end_s,
    )
    users, known_s, *values = rows.values()
    return Profiles.of(HABITS, user_keys(users), known_s, np.column_stack(values))


def present_habits(logs: LogReader) -> Profiles:
    latest = habits_by_day(logs).latest()
    if not len(latest.users):
        message = (
            f"{logs.folder} has no final outcome of a driver with an id. "
            "If its requests are recent and nothing more will be reported, pass --complete."
        )
        raise InvalidInput("NO_ROWS", message)
    return dataclasses.replace(latest, known_s=np.zeros_like(latest.known_s))


def table_profiles(table: Table, columns: Sequence[str], now_s: float) -> Profiles:
    """Reads profiles. A row with no `as_of` counts from now, and a duplicate is set aside."""
    names = [PROFILE_PREFIX + re.sub(r"\W+", "_", column.strip().lower()) for column in columns]
    if not 0 < len(set(names)) == len(names) <= MAX_PROFILE_COLUMNS:
        message = f"needs 1 to {MAX_PROFILE_COLUMNS} columns of numbers, with different names."
        raise InvalidInput("MISSING_COLUMN", message, str(table.path))
    ids, known_s = table.texts("user_id"), np.nan_to_num(table.numbers("as_of"), nan=now_s)
    row_of: dict[tuple[str, float], int] = {}
    for row, key in enumerate(zip(ids, known_s.tolist(), strict=True)):
        if row not in table.problems and row_of.setdefault(key, row) != row:
            message = (
                f"{key[0]!r} is already in row {table.row_numbers[row_of[key]]}, as of that time."
            )
            table.reject(row, InvalidInput("DUPLICATE_ID", message, "user_id"))
    usable = list(row_of.values())
    values = np.column_stack([table.numbers(column)[usable] for column in columns])
    return Profiles.of(names, user_keys(ids[row] for row in usable), known_s[usable], values)
