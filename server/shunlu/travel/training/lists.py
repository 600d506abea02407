"""What a ranker learns from: lists of candidates, with the features that a server would give."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.travel.actions import MEETINGS, Kind
from shunlu.travel.rankers import history_on_grid
from shunlu.travel.recall import Query, Recall
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.impressions import Impressions
from shunlu.travel.training.replay import Replay
from shunlu_kernels.travel_history import Rows, Singles

MAX_ROWS = 800_000
MIN_LISTS = 10
LENGTH = 32
_TUNING_SHARE = 0.15
_QUERY = Query()


class Lists(NamedTuple):
    """Lists of one length, in the order of time."""

    features: Singles
    rows: Rows
    sliced: Rows
    marks: Singles
    days: Singles
    labels: NDArray[np.bool_]
    """[lists, length, steps]. Without a funnel, the one step is turning to the item."""
    is_real: NDArray[np.bool_]

    def split(self) -> tuple["Lists", "Lists"]:
        """To fit, and the latest to tune on."""
        cut = round(len(self.rows) * (1 - _TUNING_SHARE))
        return Lists._make(a[:cut] for a in self), Lists._make(a[cut:] for a in self)


def recalled_lists(
    replay: Replay, recall: Recall, settings: RecommendSettings, from_s: float, seed: int
) -> Lists:
    """For a log with no impressions: what else recall found stands for what was passed over."""
    random = np.random.default_rng(seed)
    entries = replay.log.entries
    count = len({(u, a.time_s) for u, a in entries if a.time_s >= from_s and a.kind in MEETINGS})

    def each() -> Iterator[Lists]:
        for moment in replay.moments():
            met = moment.met_rows(recall.catalogue) if moment.time_s >= from_s else []
            if not met or random.random() * count * LENGTH > MAX_ROWS:
                continue
            state, found, _, features, _ = recall.candidates(
                moment.traveller, replay.popularity, _QUERY, settings, moment.time_s
            )
            is_met = (found[:, None] == met).any(axis=1)
            if is_met.any():
                drawn = np.argsort(random.random(len(found)) - is_met)[:LENGTH]
                random.shuffle(drawn)  # Or a ranker that ties everything would look perfect.
                history = history_on_grid(state, recall.calendar)
                yield _one(features[drawn], found[drawn], history, is_met[drawn, None], LENGTH)

    return _joined(each())


def shown_lists(
    replay: Replay, recall: Recall, settings: RecommendSettings, shown: Impressions, seed: int
) -> Lists:
    """Every impression has the same chance of being here, so that the rates stay true."""
    random, rows = np.random.default_rng(seed), recall.catalogue.rows
    pages = Counter((user_id, time_s) for user_id, _, time_s in shown.numbers)
    length = min(LENGTH, round(len(shown.numbers) / len(pages)))

    def each() -> Iterator[Lists]:
        for user_id, time_s, traveller, actions in replay.moments():
            if (user_id, time_s) not in pages or random.random() * len(shown.numbers) > MAX_ROWS:
                continue
            ids = [a.item_id for a in actions if a.kind is Kind.VIEW and a.item_id in rows]
            page = np.array([rows[item_id] for item_id in ids], np.int64)
            labels = shown.labels[[shown.numbers[user_id, item_id, time_s] for item_id in ids]]
            board = replay.popularity.board(recall.catalogue, time_s)
            outlook = recall.outlook(traveller, _QUERY, time_s)
            taste = recall.taste(outlook)
            # One feature is relative to the best of the shortlist, as it is when served.
            found, _ = recall.shortlist(outlook, taste, board, _QUERY, settings)
            together = np.concatenate([page, np.setdiff1d(found, page, assume_unique=True)])
            features = recall.features(outlook, taste, board, together)[: len(page)]
            history = history_on_grid(outlook.state, recall.calendar)
            for first in range(0, len(page), length):
                part = slice(first, first + length)
                yield _one(features[part], page[part], history, labels[part], length)

    return _joined(each())


def _one(
    features: Singles,
    rows: Rows,
    history: tuple[Rows, Singles, Singles],
    labels: NDArray[np.bool_],
    length: int,
) -> Lists:
    is_real = np.arange(length) < len(rows)
    padded: NDArray[Any] = np.arange(length)[None] % len(rows)
    return Lists(features[padded], rows[padded], *history, labels[padded], is_real[None])


def _joined(lists: Iterable[Lists]) -> Lists:
    every = list(lists)
    if len(every) < MIN_LISTS:
        message = f"The log gives {len(every)} lists to learn to rank from; it needs {MIN_LISTS}."
        raise InvalidInput("NO_EXAMPLES", f"{message} Give a longer log, with more times in it.")
    return Lists._make(map(np.concatenate, zip(*every, strict=True)))
