"""Counts the outcomes of each unit of randomisation, during an experiment and before it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.events.logs import LogReader
from shunlu.experiments.design import Experiment
from shunlu.units import DAY_S

PRIMARY_METRIC = "posted to completed"
# Each metric is a ratio of two counts.
METRICS = {
    PRIMARY_METRIC: ("completed", "posted"),
    "acceptance": ("accepted", "shown"),
    "cancellation": ("cancelled", "accepted"),
}
_COUNTS = ("posted", "completed", "shown", "accepted", "cancelled")

_REQUESTS = """
SELECT starts_s, due_s, user_id, cell, arms, topic,
    CASE WHEN query_id = '' THEN request_id ELSE query_id END AS posting,
    coalesce(shown, 0) AS shown, coalesce(accepted, 0) AS accepted,
    coalesce(completed, 0) AS completed, coalesce(cancelled, 0) AS cancelled
FROM requests LEFT JOIN (
    SELECT request_id, count() FILTER (shown) AS shown, count() FILTER (accepted) AS accepted,
        count() FILTER (completed) AS completed, count() FILTER (cancelled) AS cancelled
    FROM outcomes GROUP BY ALL
) USING (request_id)
WHERE scene = $scene
"""
_RANKERS = """
SELECT ranker, count(DISTINCT request_id) AS responses FROM responses
WHERE $arm IN string_split(arms, ';') GROUP BY ranker ORDER BY responses DESC, ranker
"""
# A posting is completed as a listed item, or as the query of a search from the other side.
_POSTINGS = """
SELECT cell, starts_s, due_s, item_id IN (
    SELECT CASE WHEN topic = $topic THEN item_id ELSE query_id END FROM outcomes WHERE completed
) AS completed
FROM postings WHERE topic = $topic AND due_s NOT NULL
"""

Counts = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Units:
    ids: list[str]
    arms: NDArray[np.int64]
    during: Counts
    before: Counts
    """CUPED's pre-experiment counts are the same user's, or the area's at that time of day."""
    enrolled: NDArray[np.int64]
    """Each arm's number of units includes those whose outcomes are not yet due."""


def read_units(logs: LogReader, experiment: Experiment) -> Units:
    columns = logs.columns(_REQUESTS, scene=experiment.scene)
    # All arms share one cut-off, since a request's own due time depends on what its arm listed.
    waits_s = columns["due_s"] - columns["starts_s"]
    cutoff_s = logs.end_s - (np.quantile(waits_s, 0.99) if len(waits_s) else 0)
    counter = _UnitCounter(experiment, cutoff_s)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        counter.add_request(_Request(**dict(zip(columns, row, strict=True))))
    if experiment.unit == "switchback" and len(waits_s):
        columns = logs.columns(_POSTINGS, topic=columns["topic"][0])
        for posting in zip(*(column.tolist() for column in columns.values()), strict=True):
            counter.add_posting(*posting)
    return counter.units()


def rankers_by_arm(logs: LogReader, experiment: Experiment) -> list[dict[str, int]]:
    """Counts each ranker's responses, since an arm's model may have failed or changed."""
    found = (logs.columns(_RANKERS, arm=f"{experiment.name}={a.name}") for a in experiment.arms)
    return [dict(zip(each["ranker"], each["responses"].tolist(), strict=True)) for each in found]


class _Request(NamedTuple):
    starts_s: float
    due_s: float
    user_id: str
    cell: int
    arms: str
    topic: str
    posting: str
    shown: int
    accepted: int
    completed: int
    cancelled: int


class _UnitCounter:
    def __init__(self, experiment: Experiment, cutoff_s: float) -> None:
        self._experiment = experiment
        self._cutoff_s = cutoff_s
        self._arm_numbers = {
            f"{experiment.name}={arm.name}": i for i, arm in enumerate(experiment.arms)
        }
        self._arm_of: dict[str, int] = {}
        self._pre_period_key: dict[str, str] = {}
        self._during: dict[str, Counter[str]] = defaultdict(Counter)
        self._before: dict[str, Counter[str]] = defaultdict(Counter)
        self._was_completed: dict[tuple[str, str, bool], bool] = {}

    def add_request(self, request: _Request) -> None:
        unit = self._experiment.unit_of(request.user_id, request.cell, request.starts_s)
        pre_period_key = self._experiment.unit_of(
            request.user_id, request.cell, request.starts_s % DAY_S
        )
        arms = [
            self._arm_numbers[arm] for arm in request.arms.split(";") if arm in self._arm_numbers
        ]
        if arms:
            self._arm_of[unit], self._pre_period_key[unit] = arms[0], pre_period_key
        if arms and request.starts_s <= self._cutoff_s:
            counts = self._during[unit]
        elif request.due_s < self._experiment.started_s:
            counts = self._before[pre_period_key]
        else:
            return
        counts.update(shown=request.shown, accepted=request.accepted, cancelled=request.cancelled)
        if self._experiment.unit == "user":
            # However often a user searches for one posting, it counts once.
            key = unit, request.posting, bool(arms)
            was_completed = self._was_completed.get(key)
            counts["posted"] += was_completed is None
            counts["completed"] += request.completed > 0 and not was_completed
            self._was_completed[key] = was_completed or request.completed > 0

    def add_posting(self, cell: int, starts_s: float, due_s: float, completed: bool) -> None:
        unit = self._experiment.unit_of("", cell, starts_s)
        if due_s < self._experiment.started_s:
            pre_period_key = self._experiment.unit_of("", cell, starts_s % DAY_S)
            self._before[pre_period_key].update(posted=1, completed=int(completed))
        elif unit in self._arm_of and starts_s <= self._cutoff_s:
            self._during[unit].update(posted=1, completed=int(completed))

    def units(self) -> Units:
        ids = sorted(self._during)

        def table(rows: list[Counter[str]]) -> Counts:
            return {name: np.array([row[name] for row in rows], np.float64) for name in _COUNTS}

        return Units(
            ids,
            np.array([self._arm_of[id] for id in ids], np.int64),
            table([self._during[id] for id in ids]),
            table([self._before[self._pre_period_key[id]] for id in ids]),
            np.bincount(np.array([*self._arm_of.values()], int), minlength=len(self._arm_numbers)),
        )
