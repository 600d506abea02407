"""Runs the ranking pipeline for one scene under one set of experiment arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from shunlu._native import (
    CHANNELS,
    CoarseRanker,
    DeadlineExceeded,
    ExposureRule,
    FeatureCheck,
    Search,
    Shortlist,
    ShortlistConfig,
    SimilarityRule,
    SortBy,
    make_shortlists,
    rerank_all,
)
from shunlu.errors import InvalidInput, attempt
from shunlu.events.event import Event
from shunlu.events.responses import Query
from shunlu.features.attributes import Attributes
from shunlu.features.profiles import Profiles
from shunlu.features.realtime import RealTime
from shunlu.matching.items import Order
from shunlu.matching.ranking import learned
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.columns import NO_SCHEMA, FeatureColumns
from shunlu.matching.ranking.features import (
    VIEWERS_COLUMN,
    Matrix,
    calendar,
    fill_real_time,
)
from shunlu.matching.ranking.learned import GraphChannel, GridChannel, LearnedRanker
from shunlu.matching.ranking.options import NO_OPTIONS, SearchOptions
from shunlu.matching.ranking.result import Ranking, RankingLayout
from shunlu.matching.ranking.rules import RULES, Scores
from shunlu.matching.ranking.settings import RULE, Quotas, RankingSettings
from shunlu.matching.settings import topic_of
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


class RankingContext(Struct, frozen=True):
    query: Query
    distance_m: float
    """The length of the requester's own journey picks the distance band."""
    zone: ZoneInfo
    cell_numbers: Mapping[int, int]
    attributes: Attributes
    """These are those of the requester's own order or trip."""


class RankingRequest(Struct, frozen=True):
    search: Search
    context: RankingContext
    limit: int
    options: SearchOptions = NO_OPTIONS


class _Scored(NamedTuple):
    scores: Scores
    sources: list[tuple[str, str]]
    """For each shortlist, these are what scored it, and why no model did."""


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
        profiles = [profiles for profiles in both if profiles]
        topic = topic_of(scene)
        logged = FeatureColumns(topic, profiles).logged

        chosen, self.fallback = self._choose(scene, loaded, logged)
        self.learned = chosen
        self._model = chosen.model if chosen else None
        self.name = self._model.name if self._model else RULE
        self._columns = FeatureColumns(topic, profiles, chosen.schema if chosen else NO_SCHEMA)
        features = chosen.model.features if chosen else ()
        self._model_columns = np.array(list(map(self._columns.names.index, features)), int)
        coarse = (chosen and chosen.coarse) or CoarseWeights.linear(self._rule.slopes)
        self._short, self._medium, self._long = (
            self._band(quotas, coarse.for_columns(self._columns))
            for quotas in (settings.short, settings.medium, settings.long)
        )

        self._demotions = [each for each in demotions if each.keep < 1]
        demotion_names = ("alike", "overexposed", *(demotion.name for demotion in self._demotions))
        shadow = self._shadow(scene, loaded, logged)
        layout = RankingLayout(logged, demotion_names, chosen, self._model_columns, shadow)
        self._layouts: dict[SortBy | None, RankingLayout] = {None: layout} | {
            sort_by: replace(layout, sort_by=name.lower())
            for name, sort_by in SortBy.__members__.items()
        }
        self._alike = SimilarityRule(
            distance_m=settings.alike_within_m,
            time_s=settings.alike_within_s,
            keep=settings.alike_keep,
        )
        self._overexposed = ExposureRule(
            viewers_column=VIEWERS_COLUMN,
            min_viewers=settings.overexposed_viewers,
            keep=settings.overexposed_keep,
        )

    def rank(
        self, requests: Sequence[RankingRequest], stopwatch: Stopwatch
    ) -> list[Ranking | DeadlineExceeded]:
        """Runs each stage once for all the requests, which list one kind of item in one minute."""
        rows = [self._for_shortlist(request) for request in requests]
        made, features, keys, cells, stage_s = make_shortlists(rows, len(self._columns.names))
        shortlists = [each for each in made if each is not None]
        stopwatch.lap_searches(stage_s)

        query = requests[0].context.query
        sequence = fill_real_time(features, self._real_time, query.topic, keys, cells, query.time_s)
        stopwatch.lap("features")

        scores, sources = self._score(features, shortlists)
        stopwatch.lap("model")

        done = [each for each, found in zip(requests, made, strict=True) if found is not None]
        flagged = self._with_demotions(done, shortlists, features)
        lists = rerank_all(flagged, features, scores, self._overexposed, self._alike)
        rankings = (
            Ranking(
                query=request.context.query,
                layout=self._layouts[request.options.sort_by],
                arms=self._arms,
                sequence=sequence,
                ranker=ranker,
                fallback=fallback,
                ids=ids,
                rows=listed,
                features=listed_features,
                shortlist=shortlist,
                own_attributes=request.context.attributes,
                request_attributes=request.options.attributes,
            )
            for request, shortlist, (ranker, fallback), (ids, listed, listed_features) in zip(
                done, shortlists, sources, lists, strict=True
            )
        )
        outcomes = [DeadlineExceeded() if each is None else next(rankings) for each in made]
        stopwatch.lap("rerank")
        return outcomes

    def _for_shortlist(self, request: RankingRequest) -> Any:
        """Returns the request as `make_shortlists` takes it."""
        search, context, limit, (filter, sort_by, of_request) = astuple(request)
        query, distance_m, zone, numbers, own = astuple(context)
        is_driver = query.topic == Order.KIND
        calendar_values = calendar(query.starts_s, zone)
        shared = self._columns.shared_values(query, calendar_values, own, of_request)
        shares = []
        if self._grid and is_driver:
            by_cell = self._grid.destination_shares(query.cell, hour=int(calendar_values[0]))
            shares = [(numbers[cell], share) for cell, share in by_cell if cell in numbers]
        embedding = self._graph.user_embedding(query.user_id) if self._graph and is_driver else None
        config = self._band_of(distance_m)
        return search, filter, sort_by, config, limit, shared, query.time_s, shares, embedding

    def _with_demotions(
        self, requests: Sequence[RankingRequest], shortlists: list[Shortlist], features: Matrix
    ) -> list[tuple[Shortlist, list[tuple[NDArray[np.bool_], float]]]]:
        if not self._demotions:
            return [(shortlist, []) for shortlist in shortlists]
        parts = zip(requests, shortlists, _by_shortlist(features, shortlists), strict=True)
        return [
            (each, [(d.applies(request.context.query, each, own), d.keep) for d in self._demotions])
            for request, each, own in parts
        ]

    def _band(self, quotas: Quotas, coarse: CoarseRanker) -> ShortlistConfig:
        checks = self.learned.monitor.checks if self.learned else ()
        return ShortlistConfig(
            size=self._settings.shortlist_size,
            quotas=[getattr(quotas, name) for name in CHANNELS[:-1]],
            coarse=coarse,
            order_types=self._graph.order_types if self._graph else None,
            item_features=self._columns.item_features(self._columns.names),
            checks=[
                FeatureCheck(
                    column=self._model_columns[column], is_expected=is_expected, low=low, high=high
                )
                for column, _, is_expected, low, high in checks
            ],
        )

    def _band_of(self, distance_m: float) -> ShortlistConfig:
        if distance_m >= self._settings.long_from_m:
            return self._long
        return self._medium if distance_m >= self._settings.medium_from_m else self._short

    def _score(self, features: Matrix, shortlists: list[Shortlist]) -> _Scored:
        count = len(shortlists)
        if not (self._model and len(features)):
            return _Scored(self._rule.score(features), [(self.name, self.fallback)] * count)
        try:
            scores = self._model.score(features.take(self._model_columns, axis=1))
        except InvalidInput as error:
            if count == 1:
                return _Scored(self._rule.score(features), [(RULE, str(error))])
            # Only the requests on whose rows the model fails fall back on the rule.
            parts = zip(_by_shortlist(features, shortlists), shortlists, strict=True)
            alone = [self._score(own, [shortlist]) for own, shortlist in parts]
            return _Scored(np.concatenate([a.scores for a in alone]), [a.sources[0] for a in alone])
        return _Scored(scores, [(self.name, "")] * count)

    def _shadow(
        self, scene: str, loaded: ModelSnapshot, supplied: Sequence[str]
    ) -> LearnedRanker | None:
        """Returns the shadow of the configured name, even where a version of it is pinned."""
        reference = self._settings.ranker
        name = split_reference(reference)[0] if reference and reference != RULE else scene
        shadow = loaded.find_shadow(name, LearnedRanker)
        if shadow and attempt(learned.check_supplied, name, shadow.model.features, supplied):
            return None
        return shadow

    def _choose(
        self, scene: str, loaded: ModelSnapshot, supplied: Sequence[str]
    ) -> tuple[LearnedRanker | None, str]:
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
            learned.check_supplied(chosen.model.name, chosen.model.features, supplied)
        except InvalidInput as error:
            return None, str(error)
        return chosen, ""


def _by_shortlist(features: Matrix, shortlists: list[Shortlist]) -> list[Matrix]:
    return [features[a:b] for a, b in pairwise(accumulate(map(len, shortlists), initial=0))]
