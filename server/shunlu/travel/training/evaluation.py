"""Recall@10 of the served pipeline, which predicts each test action from all that came before."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate, Statistic, bootstrap, weighted_mean
from shunlu.learning.promotion import MIN_UNITS, Holdout
from shunlu.models.repository import Version
from shunlu.travel.model import TravelModel, load_model
from shunlu.travel.recall import RecommendQuery
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.log import ActionLog
from shunlu.travel.training.replay import Replay, ReplayStep
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats
from shunlu_kernels.travel_history import Indices

TOP = 10
TRAIN_SHARE = 0.8
MAX_REQUESTS = 100_000
SERVED, POPULAR, OWN = "served pipeline", "most popular", "own most visited"


@dataclass(frozen=True)
class RecallEvaluation:
    """Each array has a row for each test interaction."""

    users: Indices
    times_s: Floats
    is_first: NDArray[np.bool_]
    hits: Mapping[str, NDArray[np.bool_]]
    """For each recommender, this says whether the item was in its top ten."""
    new_hits: Mapping[str, NDArray[np.bool_]]
    """This says the same of the top ten items that were new to the user."""
    channels: Counter[str]
    """This counts the served pipeline's hits that each recall channel found."""
    baseline: str
    """The model is judged against this baseline."""

    def recall(self, name: str, first_only: bool = False) -> Estimate | None:
        return self.mean((self.new_hits if first_only else self.hits)[name], first_only)

    def gain(self, name: str, over: str, first_only: bool = False) -> Estimate | None:
        hits = self.new_hits if first_only else self.hits
        return self.mean(hits[name].astype(np.int64) - hits[over], first_only)

    def mean(self, values: NDArray[Any], first_only: bool) -> Estimate | None:
        """Resamples users, since one user's actions are far from independent."""
        rows = self.is_first if first_only else np.ones_like(self.is_first)
        if not rows.any():
            return None
        distinct, users = np.unique(self.users[rows], return_inverse=True)
        return bootstrap(_mean_by_unit(values[rows], users), np.ones(len(distinct)))


def training_part(log: ActionLog) -> ActionLog:
    return log.before(log.split_s(TRAIN_SHARE))


def evaluate(log: ActionLog, model: TravelModel, settings: RecommendSettings) -> RecallEvaluation:
    """Tests on what follows the log's `training_part`, and so does each baseline.

    A request gives the user and the time. It gives no place, and it precedes the target's
    impression, since either would leak the target.
    """
    replay, random, catalogue = Replay(log), np.random.default_rng(0), log.catalogue
    requests = replay.requests_from(from_s := log.split_s(TRAIN_SHARE))
    own: dict[str, Counter[int]] = defaultdict(Counter)
    totals = np.zeros(len(catalogue))
    tested, channels = [], Counter[str]()
    hits: dict[bool, dict[str, list[bool]]] = {False: defaultdict(list), True: defaultdict(list)}

    def top_lists(step: ReplayStep, only_new: bool) -> Mapping[str, Collection[int | None]]:
        query = RecommendQuery(limit=TOP, only_new=only_new)
        best = model.recommend(step.traveller, replay.popularity, query, settings, step.time_s)
        # A stored version has a catalogue of its own.
        served = {catalogue.rows.get(each.item_id): each.channels for each in best}
        if not only_new:
            channels.update(str(c.name).lower() for r in step.targets for c in served.get(r, ()))
        return {SERVED: served, **_baselines(own[step.user_id], totals, only_new)}

    for time_s, steps in groupby(replay.steps(), lambda step: step.time_s):
        interactions = []
        for step in steps:
            # The server may not list an unavailable item, so a baseline gets no credit for one.
            targets = [row for row in step.targets if not catalogue.closed[row]]
            interactions += [
                (step.user_id, r) for r in step.interactions if not catalogue.closed[r]
            ]
            if targets and time_s >= from_s and random.random() * requests <= MAX_REQUESTS:
                firsts = [row not in own[step.user_id] for row in targets]
                tested += [(step.user_id, time_s, is_first) for is_first in firsts]
                usual = top_lists(step, only_new=False)
                new = top_lists(step, only_new=True) if any(firsts) else {}
                for name, rows in usual.items():
                    hits[False][name] += [row in rows for row in targets]
                    hits[True][name] += [row in new.get(name, ()) for row in targets]
        for user_id, row in interactions:
            own[user_id][row] += 1
            totals[row] += 1
    if not tested:
        raise InvalidInput("NO_EXAMPLES", "The end of the log has no action on an available item.")
    user_ids, times_s, is_first = map(np.array, zip(*tested, strict=True))
    all_hits, new_hits = ({name: np.array(h) for name, h in by.items()} for by in hits.values())
    users = np.unique(user_ids, return_inverse=True)[1]
    baseline = max((POPULAR, OWN), key=lambda name: all_hits[name].sum())
    return RecallEvaluation(users, times_s, is_first, all_hits, new_hits, channels, baseline)


def holdout(log: ActionLog, model: TravelModel, settings: RecommendSettings) -> Holdout:
    """Builds the promotion gate's test set, for a model trained on the log's `training_part`."""
    result = evaluate(log, model, settings)
    # The promoted version has often trained on the first test days. With whole users as the
    # units, that would exclude every regular user from the comparison.
    user_days = np.column_stack([result.users, result.times_s // DAY_S])
    _, firsts, units = np.unique(user_days, axis=0, return_index=True, return_inverse=True)
    if len(firsts) < MIN_UNITS:
        message = f"Its last fifth has {len(firsts)} user-days, and a test needs {MIN_UNITS}."
        raise InvalidInput("NO_EXAMPLES", message)

    def score(version: Version) -> Statistic:
        return _mean_by_unit(evaluate(log, load_model(version), settings).hits[SERVED], units)

    return Holdout(
        metric="Recall@10",
        higher_is_better=True,
        units="user-days",
        times_s=result.times_s[firsts],
        model=_mean_by_unit(result.hits[SERVED], units),
        baseline_name=f'the baseline "{result.baseline}"',
        baseline=_mean_by_unit(result.hits[result.baseline], units),
        score=score,
    )


def _baselines(own: Counter[int], totals: Floats, only_new: bool) -> dict[str, list[int]]:
    """Ranks by plain counts of interactions: everyone's, and the user's own."""
    counts = totals.copy()
    if only_new:
        counts[list(own)] = -1
    popular = np.argpartition(-counts, min(TOP, len(counts) - 1))[:TOP].tolist()
    return {POPULAR: popular, OWN: [] if only_new else [row for row, _ in own.most_common(TOP)]}


def _mean_by_unit(values: NDArray[Any], units: Indices) -> Statistic:
    counts = np.bincount(units)
    return weighted_mean(np.bincount(units, values) / counts, counts)
