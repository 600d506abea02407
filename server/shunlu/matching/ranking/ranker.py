"""The pipeline, for one scene under one set of arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu._native import CHANNELS, EMBEDDING_SIZE, FeasibleMatches, Shortlist
from shunlu.errors import InvalidInput
from shunlu.events.event import Event
from shunlu.events.responses import Query
from shunlu.features.profiles import Profiles
from shunlu.features.realtime import RealTime
from shunlu.matching.items import Order
from shunlu.matching.ranking import learned
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.features import (
    CALENDAR,
    CONTEXT,
    HABITS,
    REAL_TIME,
    VIEWERS_COLUMN,
    Matrix,
    calendar,
    fill_real_time,
)
from shunlu.matching.ranking.learned import Graph, Grid, LearnedRanker
from shunlu.matching.ranking.result import Ranking, RankingLayout
from shunlu.matching.ranking.rules import RULES, Scores
from shunlu.matching.ranking.settings import RULE, RankingSettings
from shunlu.models.live import ModelSnapshot
from shunlu.models.repository import split_reference
from shunlu.stopwatch import Stopwatch

_SAMPLED = 12
_NO_EMBEDDING = [0.0] * EMBEDDING_SIZE


@dataclass(frozen=True)
class Demotion:
    """A reason to list something lower. Another domain can hand some to `Rankers`."""

    name: str
    keep: float
    applies: Callable[[Query, Sequence[str], Matrix], NDArray[np.bool_]]
    """To each of the shortlist's ids, given its features."""


class RankingContext(NamedTuple):
    query: Query
    distance_m: float
    """Of the requester's own journey. It picks the band."""
    zone: ZoneInfo
    cell_numbers: Mapping[int, int]


class Ranker:
    def __init__(
        self,
        scene: str,
        settings: RankingSettings,
        arms: str,
        loaded: ModelSnapshot,
        real_time: RealTime[Event],
        demotions: Sequence[Demotion],
    ) -> None:
        self._settings = settings
        self._arms = arms
        self._real_time = real_time
        self._rule = RULES[settings.rule]
        self._grid = loaded.find(learned.GRID_NAME, Grid)
        self._graph = loaded.find(learned.GRAPH_NAME, Graph)
        both = (
            loaded.find(name, Profiles) for name in (learned.HABITS_NAME, learned.PROFILES_NAME)
        )
        self._profiles = [profiles for profiles in both if profiles]
        requester_features = (
            *CALENDAR,
            *(name for profiles in self._profiles for name in profiles.names),
        )
        self._names = (*CONTEXT, *REAL_TIME, *requester_features)

        chosen, self.fallback = self._choose(scene, loaded)
        self._model = chosen.model if chosen else None
        self.name = self._model.name if self._model else RULE
        self._columns = np.array(
            [self._names.index(n) for n in chosen.model.features] if chosen else [], int
        )
        coarse = (chosen and chosen.coarse) or CoarseWeights.linear(self._rule.slopes)
        self._coarse = coarse.for_inputs([*CONTEXT, *requester_features])
        shadow = loaded.find_shadow(
            scene if settings.ranker in (None, RULE) else settings.ranker or "",
            LearnedRanker,
        )
        shadow_model = (
            shadow.model if shadow and {*shadow.model.features} <= {*self._names} else None
        )

        bands = settings.short, settings.medium, settings.long
        self._quotas = [[getattr(band, name) for name in CHANNELS[:-1]] for band in bands]
        self._demotions = [each for each in (_overexposed(settings), *demotions) if each.keep < 1]
        demotion_names = ("alike", *(demotion.name for demotion in self._demotions))
        self._layout = RankingLayout(self._names, demotion_names, shadow_model)
        self._alike = settings.alike_within_m, settings.alike_within_s, settings.alike_keep

    def rank(
        self, matches: FeasibleMatches, context: RankingContext, limit: int, stopwatch: Stopwatch
    ) -> Ranking:
        query = context.query
        shortlist = self.shortlist(matches, context, limit)
        stopwatch.lap("shortlist")

        ids, cells, features = shortlist.describe(len(REAL_TIME))
        sequence = fill_real_time(features, self._real_time, query.topic, ids, cells, query.time_s)
        stopwatch.lap("features")

        scores, ranker, fallback = self._score(features)
        stopwatch.lap("model")

        flags = [(d.applies(query, ids, features), d.keep) for d in self._demotions]
        listed, rows, kept = shortlist.rerank(features, scores, flags, self._alike, limit)
        count = len(matches)
        sample = partial(shortlist.sample, _SAMPLED * (count > len(listed)), len(REAL_TIME))
        about = query, self._layout, self._arms, sequence, ranker, fallback
        ranking = Ranking(*about, listed, rows, kept, sample, count, matches.rejected)
        stopwatch.lap("rerank")
        return ranking

    def shortlist(self, matches: FeasibleMatches, context: RankingContext, limit: int) -> Shortlist:
        query, distance_m, zone, numbers = context
        settings = self._settings
        band = 2 if distance_m >= settings.long_from_m else distance_m >= settings.medium_from_m
        quotas = self._quotas[band]
        requester = calendar(query.starts_s, zone)
        is_driver = query.topic == Order.KIND
        ends = (
            self._grid.destination_shares(query.cell, int(requester[0]))
            if self._grid and is_driver
            else ()
        )
        graph = self._graph if is_driver else None
        for profiles in self._profiles:
            is_about_requester = is_driver or profiles.names[0] not in HABITS
            requester += profiles.at(query.user_id if is_about_requester else "", query.time_s)
        return Shortlist(
            matches,
            quotas,
            # Whatever the channels take, the coarse ranker keeps room for a full list.
            max(settings.shortlist_size, limit + sum(quotas)),
            self._coarse,
            requester,
            [(numbers[cell], share) for cell, share in ends if cell in numbers],
            graph.order_types if graph else None,
            graph.user_embedding(query.user_id) if graph else _NO_EMBEDDING,
        )

    def _score(self, features: Matrix) -> tuple[Scores, str, str]:
        if self._model and len(features):
            try:
                return self._model.score(features.take(self._columns, axis=1)), self.name, ""
            except InvalidInput as error:
                return self._rule.score(features), RULE, str(error)
        return self._rule.score(features), self.name, self.fallback

    def _choose(self, scene: str, loaded: ModelSnapshot) -> tuple[LearnedRanker | None, str]:
        """The model, or why there is none where there should be."""
        reference = self._settings.ranker or scene
        if reference == RULE:
            return None, ""
        chosen = loaded.find(reference, LearnedRanker)
        if chosen is None:
            name, number = split_reference(reference)
            absent = (
                f"there is no ranker {reference}." if number else f"no ranker {name} is promoted."
            )
            return None, loaded.failures.get(reference, absent if self._settings.ranker else "")
        try:
            learned.check_supplied(chosen.model.name, chosen.model.features, self._names)
        except InvalidInput as error:
            return None, str(error)
        return chosen, ""


def _overexposed(settings: RankingSettings) -> Demotion:
    def applies(query: Query, ids: Sequence[str], features: Matrix) -> NDArray[np.bool_]:
        viewers = features[:, VIEWERS_COLUMN]
        # Mostly none is, and plain Python finds that out sooner than NumPy's comparison starts.
        if max(viewers.tolist(), default=0) < settings.overexposed_viewers:
            return np.zeros(len(ids), np.bool_)
        return viewers >= settings.overexposed_viewers

    return Demotion("overexposed", settings.overexposed_keep, applies)
