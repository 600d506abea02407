"""Tracks the days of regular orders that have become orders of their own, as `<id>@<date>`."""

import heapq
from datetime import date

from shunlu.matching.days import split_day_id


class TakenDays:
    """Holds the days that Book would refuse, so that no search lists them. One thread writes."""

    def __init__(self) -> None:
        self._until_s: dict[str, dict[date, float]] = {}
        self._expiries: list[tuple[float, str, date]] = []

    def of(self, regular_id: str) -> tuple[date, ...]:
        return tuple(self._until_s.get(regular_id, ()))

    def add(self, order_id: str, until_s: float) -> str | None:
        """Returns the regular order's id if this takes a further day from it."""
        regular_id, day = split_day_id(order_id)
        if day is None:
            return None
        days = self._until_s.setdefault(regular_id, {})
        if day in days:
            days[day] = max(days[day], until_s)
            return None
        days[day] = until_s
        heapq.heappush(self._expiries, (until_s, regular_id, day))
        return regular_id

    def expire(self, now_s: float) -> None:
        """A day that is still to come is listed again once its regular order is renewed."""
        while self._expiries and self._expiries[0][0] < now_s:
            _, regular_id, day = heapq.heappop(self._expiries)
            days = self._until_s[regular_id]
            if days[day] >= now_s:
                heapq.heappush(self._expiries, (days[day], regular_id, day))
                continue
            del days[day]
            if not days:
                del self._until_s[regular_id]
