"""A ranker's training examples: lists of candidates, with the features that a server computes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.split import split_by_time
from shunlu.travel.actions import ActionKind
from shunlu.travel.network_ranker import sliced_history
from shunlu.travel.recall import Recall, RecommendQuery
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.impressions import LabelledImpressions
from shunlu.travel.training.replay import Replay
from shunlu_kernels.travel_history import Float32Array, Indices

MAX_ROWS = 800_000
MIN_LISTS = 10
LENGTH = 32
_TRAIN_SHARE = 0.85


class RankingLists(NamedTuple):
    """Lists in order of time, padded to one length. `sliced_history` gives their histories."""

    features: Float32Array
    rows: Indices
    sliced: Indices
    action_features: Float32Array
    days: Float32Array
    labels: NDArray[np.bool_]
    """The shape is [lists, length, steps]. Without a funnel, the one step is any interaction."""
    mask: NDArray[np.bool_]
    """This is false in the padding."""

    def split(self) -> list["RankingLists"]:
        """Returns the train and the validation lists."""
        # Positions stand in for times, since a log of dates may have only one time here.
        parts = split_by_time(np.arange(len(self.rows)), [_TRAIN_SHARE])
        return [RankingLists._make(a[part[0] : part[-1] + 1] for a in self) for part in parts]


def recalled_lists(
    replay: Replay,
    recall: Recall,
    settings: RecommendSettings,
    shown: LabelledImpressions | None,
    from_s: float,
    seed: int,
) -> RankingLists:
    """Builds a list for each request whose target was recalled, with negatives from the rest."""
    random, requests, lists = np.random.default_rng(seed), replay.requests_from(from_s), []
    for user_id, time_s, traveller, _, _, targets in replay.steps():
        if time_s < from_s or not targets or random.random() * requests * LENGTH > MAX_ROWS:
            continue
        context = recall.context(traveller, RecommendQuery(), time_s)
        rows, _, features = recall.candidates(context, replay.popularity, settings)
        is_target = (rows[:, None] == targets).any(axis=1)
        labels = np.zeros((len(rows), len(shown.funnel.steps) if shown else 1), np.bool_)
        for at in np.flatnonzero(is_target):
            impression = user_id, recall.catalogue.items[rows[at]].id, time_s
            if shown and impression in shown.rows:
                labels[at] = shown.labels[shown.rows[impression]]
            labels[at, 0] = True
        if is_target.any():
            drawn = np.argsort(random.random(len(rows)) - is_target)[:LENGTH]
            random.shuffle(drawn)  # Or a ranker that ties everything would look perfect.
            history = sliced_history(context.state, recall.calendar)
            lists.append(_padded(features[drawn], rows[drawn], history, labels[drawn], LENGTH))
    return _concatenated(lists)


def impression_lists(
    replay: Replay,
    recall: Recall,
    settings: RecommendSettings,
    shown: LabelledImpressions,
    seed: int,
) -> RankingLists:
    """Samples impressions uniformly, so that the predicted rates stay calibrated."""
    random, rows, lists = np.random.default_rng(seed), recall.catalogue.rows, []
    pages = Counter((user_id, time_s) for user_id, _, time_s in shown.rows)
    length = min(LENGTH, round(len(shown.rows) / len(pages)))
    for user_id, time_s, traveller, actions, *_ in replay.steps():
        if (user_id, time_s) not in pages or random.random() * len(shown.rows) > MAX_ROWS:
            continue
        ids = [a.item_id for a in actions if a.kind is ActionKind.VIEW and a.item_id in rows]
        page = np.array([rows[item_id] for item_id in ids], np.int64)
        labels = shown.labels[[shown.rows[user_id, item_id, time_s] for item_id in ids]]
        table = replay.popularity.table(recall.catalogue, time_s)
        context = recall.context(traveller, RecommendQuery(), time_s)
        embedding = recall.user_embedding(context)
        # The feature `tower_gap` is relative to the best of the shortlist, as it is when served.
        shortlist, _ = recall.shortlist(context, embedding, table, settings)
        together = np.concatenate([page, np.setdiff1d(shortlist, page, assume_unique=True)])
        features = recall.features(context, embedding, table, together)[: len(page)]
        history = sliced_history(context.state, recall.calendar)
        for first in range(0, len(page), length):
            part = slice(first, first + length)
            lists.append(_padded(features[part], page[part], history, labels[part], length))
    return _concatenated(lists)


def _padded(
    features: Float32Array,
    rows: Indices,
    history: tuple[Indices, Float32Array, Float32Array],
    labels: NDArray[np.bool_],
    length: int,
) -> RankingLists:
    sliced, action_features, days = history
    mask = np.arange(length)[None] < len(rows)
    at: NDArray[Any] = np.arange(length)[None] % len(rows)
    return RankingLists(features[at], rows[at], sliced, action_features, days, labels[at], mask)


def _concatenated(lists: Sequence[RankingLists]) -> RankingLists:
    if len(lists) < MIN_LISTS:
        message = f"The log gives {len(lists)} lists to learn to rank from; it needs {MIN_LISTS}."
        raise InvalidInput("NO_EXAMPLES", f"{message} Give a longer log, with more times in it.")
    return RankingLists._make(map(np.concatenate, zip(*lists, strict=True)))
