"""A backtest's scenario: a history that the policies may see, and a future that they may not."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.clock import campaign_slots, local_s
from shunlu.incentives.planning.subsidy.forecast import logged_days, recent
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.incentives.subsidy.dictionary import Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

HISTORY_DAYS = 14


class Scenario(NamedTuple):
    amounts: tuple[float, ...]
    history: Queries
    predicted: Floats  # The model's probabilities for the history, by query and level.
    future: Queries  # In the order of time.
    truth: Floats  # The true probabilities for the future.

    def biased(self, bias: float) -> "Scenario":
        return self._replace(predicted=(self.predicted * (1 + bias)).clip(0, 1))


def last_days(queries: Queries, days: int, slot_minutes: int, zone: ZoneInfo) -> Slots:
    """Returns slots for the last whole days of a log, which must have a history before them."""
    day, clock_s = np.divmod(local_s(queries.time_s, zone), DAY_S)
    logged = logged_days(day)
    if clock_s[day == logged[-1]].max() < np.quantile(clock_s, 0.95):
        logged = logged[:-1]
    if len(logged) < HISTORY_DAYS + days or logged[-1] - logged[-days] >= days:
        message = (
            f"The queries cover {len(logged)} whole days. A backtest needs {HISTORY_DAYS} of "
            f"history, and then {days} in a row to replay (--days)."
        )
        raise InvalidInput("NO_ROWS", message)
    start = datetime.fromtimestamp(logged[-days] * DAY_S, UTC).replace(tzinfo=zone)
    return campaign_slots(start.timestamp(), days, slot_minutes, zone)


def modelled_scenario(
    queries: Queries,
    probabilities: Floats,
    amounts: tuple[float, ...],
    slots: Slots,
    zone: ZoneInfo,
) -> Scenario:
    """Uses a user's own queries, with a model's probabilities taken as the truth."""
    past = recent(queries, slots, zone, HISTORY_DAYS)
    order = np.argsort(queries.time_s, kind="stable")
    played = order[slice(*np.searchsorted(queries.time_s[order], [slots.start_s, slots.end_s]))]
    return Scenario(
        amounts, queries[past], probabilities[past], queries[played], probabilities[played]
    )
