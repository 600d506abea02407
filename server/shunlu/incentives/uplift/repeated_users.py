"""Keeps a trial's rows independent where users, and not rows, were randomised."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables import Column, Source, Table

USER = Column("user_id", "text", required=False, synonyms=("customer_id", "uid"))


def set_repeats_aside(source: Source, table: Table, treatments: NDArray[Any]) -> None:
    """Keeps each user's first row, if users mostly keep their treatment from row to row.

    A model would recognise such users across the folds, and seem to beat random targeting on noise.
    Rows that were randomised one by one, as in a trial of several weeks, all stay.
    """
    if not source.has(USER):
        return
    users, ids = source.read([USER]).coded(USER.name)
    rows = np.flatnonzero(table.usable() & (users != (ids.index("") if "" in ids else -1)))
    _, starts, owners = np.unique(users[rows], return_index=True, return_inverse=True)
    firsts = rows[starts][owners]
    if not (is_repeat := rows != firsts).any():
        return
    kept_share = (treatments[rows] == treatments[firsts])[is_repeat].mean()
    shares = np.unique(treatments[rows], return_counts=True)[1] / len(rows)
    by_chance = shares @ shares
    if kept_share > (1 + by_chance) / 2:
        message = (
            "an earlier row has this user, and users keep their treatment, so the rows are not "
            "independent. To use them all, sum them into one row for each user."
        )
        why = InvalidInput("DUPLICATE_USER", message, USER.name)
        table.set_aside(np.isin(np.arange(len(table)), rows[is_repeat]), why)
