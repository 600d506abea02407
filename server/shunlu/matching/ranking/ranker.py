"""Runs the ranking pipeline for one scene under one set of experiment arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu._native import (
    CHANNELS,
    CoarseRanker,
    FeasibleMatches,
    Shortlist,
    ShortlistConfig,
    SimilarityRule,
    SortBy,
)
from shunlu.errors import InvalidInput
from shunlu.events.event import Event
from shunlu.events.responses import Query
from shunlu.features.profiles import Profiles
from shunlu.features.realtime import RealTime
from shunlu.matching.items import Order
from shunlu.matching.ranking import learned
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.features import (
    HABITS,
    VIEWERS_COLUMN,
    Matrix,
    calendar,
    feature_names,
    fill_real_time,
    shared_features,
)
from shunlu.matching.ranking.learned import GraphChannel, GridChannel, LearnedRanker
from shunlu.matching.ranking.options import NO_OPTIONS, SearchOptions
from shunlu.matching.ranking.result import Ranking, RankingLayout
from shunlu.matching.ranking.rules import RULES, Scores
from shunlu.matching.ranking.settings import RULE, Quotas, RankingSettings
from shunlu.models.live import ModelSnapshot
from shunlu.models.repository import split_reference
from shunlu.stopwatch import Stopwatch


@dataclass(frozen=True)
class Demotion:
    """Lowers the scores of some items. Another domain can hand demotions to `Rankers`."""

    name: str
    keep: float
    applies: Callable[[Query, Shortlist, Matrix], NDArray[np.bool_]]
    """Flags the shortlisted items to demote, given their features."""


class RankingContext(NamedTuple):
    query: Query
    distance_m: float
    """The length of the requester's own journey picks the distance band."""
    zone: ZoneInfo
    cell_numbers: Mapping[int, int]


class _DistanceBand(NamedTuple):
    config: ShortlistConfig
    total_quota: int


class Ranker:
    """Turns feasible matches into a ranked list: shortlist, features, scores and re-ranking."""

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
        self._grid = loaded.find(learned.GRID_NAME, GridChannel)
        self._graph = loaded.find(learned.GRAPH_NAME, GraphChannel)
        both = (
            loaded.find(name, Profiles) for name in (learned.HABITS_NAME, learned.PROFILES_NAME)
        )
        self._profiles = [profiles for profiles in both if profiles]
        self._names = feature_names([name for each in self._profiles for name in each.names])

        chosen, self.fallback = self._choose(scene, loaded)
        self._model = chosen.model if chosen else None
        self.name = self._model.name if self._model else RULE
        self._columns = np.array(
            [self._names.index(n) for n in chosen.model.features] if chosen else [], int
        )
        coarse = (chosen and chosen.coarse) or CoarseWeights.linear(self._rule.slopes)
        shadow = loaded.find_shadow(
            scene if settings.ranker in (None, RULE) else settings.ranker or "",
            LearnedRanker,
        )
        shadow_model = (
            shadow.model if shadow and {*shadow.model.features} <= {*self._names} else None
        )

        self._short, self._medium, self._long = (
            self._band(quotas, coarse.for_inputs(self._names))
            for quotas in (settings.short, settings.medium, settings.long)
        )
        self._demotions = [each for each in (_overexposed(settings), *demotions) if each.keep < 1]
        demotion_names = ("alike", *(demotion.name for demotion in self._demotions))
        self._layout = RankingLayout(self._names, demotion_names, shadow_model)
        self._sorted_layouts = {
            sort_by: replace(self._layout, sort_by=name.lower())
            for name, sort_by in SortBy.__members__.items()
        }
        self._alike = SimilarityRule(
            distance_m=settings.alike_within_m,
            time_s=settings.alike_within_s,
            keep=settings.alike_keep,
        )

    def rank(
        self,
        feasible: FeasibleMatches,
        context: RankingContext,
        limit: int,
        stopwatch: Stopwatch,
        options: SearchOptions = NO_OPTIONS,
    ) -> Ranking:
        query, (filter, sort_by) = context.query, options
        matches = feasible if filter is None else filter.apply(feasible)
        if sort_by is None:
            shortlist = self.shortlist(matches, context, limit)
        else:
            shared = shared_features(
                calendar(query.starts_s, context.zone), self._profile_values(query)
            )
            shortlist = Shortlist.sorted(matches, sort_by, limit, shared)
        stopwatch.lap("shortlist")

        ids, cells, features = shortlist.ids(), shortlist.start_cells(), shortlist.features()
        sequence = fill_real_time(features, self._real_time, query.topic, ids, cells, query.time_s)
        stopwatch.lap("features")

        scores, ranker, fallback = self._score(features)
        stopwatch.lap("model")

        if sort_by is None:
            flags = [(d.applies(query, shortlist, features), d.keep) for d in self._demotions]
            listed = shortlist.rerank(features, scores, flags, self._alike, limit)
        else:
            listed = shortlist.in_order(features, scores)
        listed_ids, rows, listed_features = listed
        count = len(matches)
        ranking = Ranking(
            query=query,
            layout=self._layout if sort_by is None else self._sorted_layouts[sort_by],
            arms=self._arms,
            sequence=sequence,
            ranker=ranker,
            fallback=fallback,
            ids=listed_ids,
            rows=rows,
            features=listed_features,
            shortlist=shortlist,
            feasible_count=count,
            filtered_count=0 if filter is None else len(feasible) - count,
            rejected_counts=matches.rejected,
        )
        stopwatch.lap("rerank")
        return ranking

    def shortlist(self, matches: FeasibleMatches, context: RankingContext, limit: int) -> Shortlist:
        """Runs the recall channels and the coarse ranker over all the feasible matches."""
        query, band = context.query, self._band_of(context.distance_m)
        is_driver = query.topic == Order.KIND
        calendar_values = calendar(query.starts_s, context.zone)
        destination_shares = []
        if self._grid and is_driver:
            shares = self._grid.destination_shares(query.cell, hour=int(calendar_values[0]))
            numbers = context.cell_numbers
            destination_shares = [
                (numbers[cell], share) for cell, share in shares if cell in numbers
            ]
        graph = self._graph if is_driver else None
        return Shortlist(
            matches,
            band.config,
            # Whatever the channels take, the coarse ranker keeps room for a full list.
            max(self._settings.shortlist_size, limit + band.total_quota),
            shared_features(calendar_values, self._profile_values(query)),
            destination_shares,
            user_embedding=graph.user_embedding(query.user_id) if graph else None,
        )

    def _profile_values(self, query: Query) -> list[float]:
        values: list[float] = []
        for profiles in self._profiles:
            # Habits describe a user as a driver, so a rider's search has none.
            applies = query.topic == Order.KIND or profiles.names[0] not in HABITS
            values += profiles.at(query.user_id if applies else "", query.time_s)
        return values

    def _band(self, quotas: Quotas, coarse: CoarseRanker) -> _DistanceBand:
        by_channel = [getattr(quotas, name) for name in CHANNELS[:-1]]
        order_types = self._graph.order_types if self._graph else None
        config = ShortlistConfig(quotas=by_channel, coarse=coarse, order_types=order_types)
        return _DistanceBand(config, sum(by_channel))

    def _band_of(self, distance_m: float) -> _DistanceBand:
        if distance_m >= self._settings.long_from_m:
            return self._long
        return self._medium if distance_m >= self._settings.medium_from_m else self._short

    def _score(self, features: Matrix) -> tuple[Scores, str, str]:
        if self._model and len(features):
            try:
                return self._model.score(features.take(self._columns, axis=1)), self.name, ""
            except InvalidInput as error:
                return self._rule.score(features), RULE, str(error)
        return self._rule.score(features), self.name, self.fallback

    def _choose(self, scene: str, loaded: ModelSnapshot) -> tuple[LearnedRanker | None, str]:
        """Returns the model to rank with, or else why the configured model cannot be used."""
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
    def applies(query: Query, shortlist: Shortlist, features: Matrix) -> NDArray[np.bool_]:
        viewers = features[:, VIEWERS_COLUMN]
        # Mostly none is, and plain Python finds that out sooner than NumPy's comparison starts.
        if max(viewers.tolist(), default=0) < settings.overexposed_viewers:
            return np.zeros(len(features), np.bool_)
        return viewers >= settings.overexposed_viewers

    return Demotion("overexposed", settings.overexposed_keep, applies)
