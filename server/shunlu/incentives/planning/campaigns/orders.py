"""A history of orders, which gives users' lifecycle segments and their totals in a window."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import digest
from shunlu.incentives.planning.audience import USER_ID, repeats
from shunlu.tables import Column, ReadOptions, TableSource, read_file
from shunlu.units import DAY_S

SEGMENTS = ("new", "active", "at_risk", "lapsed")
_STALE_DAYS = 7
_FEW_ORDERS = 10
_TIMES = ("ordered_at", "order_date", "created_at", "time", "date", "timestamp")
ORDER_COLUMNS = (
    USER_ID,
    Column("order_time", "time", synonyms=_TIMES),
    Column("order_id", "text", required=False),
    Column("margin", "number", required=False, synonyms=("profit",)),
    Column("discount", "number", required=False),
)


class Orders:
    def __init__(self, path: TableSource, reading: ReadOptions) -> None:
        self.table = table = read_file(path, "orders", ORDER_COLUMNS, reading)
        if table.has("order_id"):
            ids, names = table.coded("order_id")
            is_named = ids != (names.index("") if "" in names else -1)
            why = InvalidInput("DUPLICATE_ORDER", "an earlier row has this id.", "order_id")
            table.set_aside(repeats(ids, table.usable() & is_named), why)
        table.require_some()
        self._users, self.user_ids = table.coded("user_id")
        self.times_s = np.where(table.usable(), table.numbers("order_time"), np.nan)

    @property
    def last_s(self) -> float:
        return float(np.nanmax(self.times_s))

    @property
    def has_dates_only(self) -> bool:
        """Local midnight is one time of day in UTC, or two with summer time."""
        times_s = self.times_s[self.table.usable()]
        return len(times_s) > _FEW_ORDERS and len(np.unique(times_s % DAY_S)) <= 2

    def use_digests(self) -> None:
        """Names the users as a dictionary does."""
        self.user_ids = [digest(id).hex() for id in self.user_ids]

    def require_any_of(self, user_ids: Sequence[str], whose: str) -> None:
        if set(self.user_ids).isdisjoint(user_ids):
            message = f"no user of {self.table.path} is in {whose}. Are the ids written alike?"
            raise InvalidInput("NO_ROWS", message)

    def notes(self, as_of_s: float) -> list[str]:
        """Warns of an old export, which makes every user look lapsed."""
        lines = self.table.summary()
        if (days := (as_of_s - self.last_s) / DAY_S) > _STALE_DAYS:
            lines.append(
                f"The last order in {self.table.path.name} is {days:,.0f} days old at that time, "
                "so users may be more active than they seem."
            )
        return lines

    def segments(
        self, user_ids: Sequence[str], as_of_s: float, at_risk_days: float, lapsed_days: float
    ) -> NDArray[np.str_]:
        """A user is new until `at_risk_days` after their first order."""
        if not 0 < at_risk_days < lapsed_days:
            message = "must be above 0 and below --lapsed-days."
            raise InvalidInput("BAD_SETTING", message, "--at-risk-days")
        rows = np.flatnonzero(self.times_s < as_of_s)
        ago_days = (as_of_s - self.times_s[rows]) / DAY_S
        first, last = np.zeros(len(self.user_ids) + 1), np.full(len(self.user_ids) + 1, np.inf)
        np.maximum.at(first, self._users[rows], ago_days)
        np.minimum.at(last, self._users[rows], ago_days)
        stages = [first <= at_risk_days, last <= at_risk_days, last <= lapsed_days]
        return np.select(stages, SEGMENTS[:3], SEGMENTS[3]).take(self._codes(user_ids))

    def sums(
        self, user_ids: Sequence[str], start_s: float, end_s: float, amounts: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Sums `amounts` over each user's orders from `start_s` until before `end_s`."""
        rows = (start_s <= self.times_s) & (self.times_s < end_s)
        sums = np.bincount(self._users[rows], amounts[rows], len(self.user_ids) + 1)
        return sums[self._codes(user_ids)].astype(np.float64)

    def _codes(self, user_ids: Sequence[str]) -> NDArray[np.intp]:
        """Users who never ordered share the last code."""
        codes = {id: code for code, id in enumerate(self.user_ids)}
        return np.array([codes.get(id, -1) for id in user_ids], np.intp)
