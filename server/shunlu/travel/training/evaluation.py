"""The served pipeline on the end of a log: each action predicted from all that came before it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate, bootstrap
from shunlu.travel.actions import MEETINGS
from shunlu.travel.model import TravelModel
from shunlu.travel.recall import Query
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.log import Log
from shunlu.travel.training.replay import Moment, Replay

TOP = 10
TEST_SHARE = 0.2
MAX_MOMENTS = 100_000
POPULAR, OWN = "most popular", "own most visited"


@dataclass(frozen=True)
class Results:
    """A row for each item that a user turned to."""

    users: NDArray[np.int64]
    is_first: NDArray[np.bool_]
    hits: Mapping[str, NDArray[np.bool_]]
    """By contender, whether it was among the first ten."""
    new_hits: Mapping[str, NDArray[np.bool_]]
    """The same, among the first ten that the user had not met."""
    channels: Mapping[str, Counter[str]]
    """By model, how many of its hits each channel found."""

    def mean(self, values: NDArray[Any], first_only: bool = False) -> Estimate | None:
        """Users are resampled, since one user's actions are far from independent."""
        rows = self.is_first if first_only else np.ones_like(self.is_first)
        if not rows.any():
            return None
        _, users = np.unique(self.users[rows], return_inverse=True)
        sums, counts = np.bincount(users, values[rows]), np.bincount(users)
        return bootstrap(lambda drawn: float(drawn @ sums / (drawn @ counts)), np.ones(len(counts)))

    def gain(self, name: str, over: str, first_only: bool = False) -> Estimate | None:
        hits = self.new_hits if first_only else self.hits
        return self.mean(hits[name].astype(np.int64) - hits[over], first_only)


def evaluate(
    log: Log,
    from_s: float,
    models: Mapping[str, TravelModel],
    settings: RecommendSettings,
) -> Results:
    """The models must have learnt from nothing at or after `from_s`.

    A request says who asks and when. It does not say where, which would give the place away.
    """
    replay, baselines, random = Replay(log), _Baselines(log), np.random.default_rng(0)
    count = len(
        {(u, a.time_s) for u, a in log.entries if a.time_s >= from_s and a.kind in MEETINGS}
    )
    users, is_first = [], []
    hits: dict[bool, dict[str, list[bool]]] = {False: defaultdict(list), True: defaultdict(list)}
    channels: dict[str, Counter[str]] = {name: Counter() for name in models}

    # Rankers that were trained on one groundwork share its shortlists.
    recalls = {id(model.recall): model.recall for model in models.values()}

    def listed(moment: Moment, met: list[int], only_new: bool) -> dict[str, Collection[int]]:
        asked = moment.traveller, replay.popularity, Query(limit=TOP, only_new=only_new), settings
        found = {key: recall.candidates(*asked, moment.time_s) for key, recall in recalls.items()}
        lists = baselines.lists(moment.user_id, only_new)
        for name, model in models.items():
            best = model.rank(found[id(model.recall)])
            lists[name] = by_row = {log.catalogue.rows[r.item_id]: r.channels for r in best}
            if not only_new:
                channels[name].update(str(c.name).lower() for r in met for c in by_row.get(r, ()))
        return lists

    for moment in replay.moments():
        met = moment.met_rows(log.catalogue)
        baselines.move_to(moment.time_s)
        if met and moment.time_s >= from_s and random.random() * count <= MAX_MOMENTS:
            firsts = [row not in baselines.own[moment.user_id] for row in met]
            users += [moment.user_id] * len(met)
            is_first += firsts
            for only_new in (False, True):
                lists: dict[str, Collection[int]] = dict.fromkeys([*models, POPULAR, OWN], ())
                if any(firsts) or not only_new:
                    lists |= listed(moment, met, only_new)
                for name, rows in lists.items():
                    hits[only_new][name] += [row in rows for row in met]
        baselines.hear(moment.user_id, met)
    if not users:
        raise InvalidInput("NO_EXAMPLES", "The end of the log has no action on a known item.")
    mixed, new = ({name: np.array(each) for name, each in h.items()} for h in hits.values())
    return Results(
        np.unique(users, return_inverse=True)[1], np.array(is_first), mixed, new, channels
    )


class _Baselines:
    """Plain counts of all that came strictly before, with no filter."""

    def __init__(self, log: Log) -> None:
        self.own: dict[str, Counter[int]] = defaultdict(Counter)
        self._counts = np.zeros(len(log.catalogue))
        self._time_s = -np.inf
        self._unheard: list[tuple[str, list[int]]] = []

    def hear(self, user_id: str, met: list[int]) -> None:
        self._unheard.append((user_id, met))

    def move_to(self, time_s: float) -> None:
        if time_s > self._time_s:
            for user_id, met in self._unheard:
                for row in met:
                    self.own[user_id][row] += 1
                    self._counts[row] += 1
            self._time_s, self._unheard = time_s, []

    def lists(self, user_id: str, only_new: bool) -> dict[str, Collection[int]]:
        own, counts = self.own[user_id], self._counts.copy()
        if only_new:
            counts[list(own)] = -1
        popular = np.argpartition(-counts, min(TOP, len(counts) - 1))[:TOP].tolist()
        return {POPULAR: popular, OWN: [] if only_new else [row for row, _ in own.most_common(TOP)]}
