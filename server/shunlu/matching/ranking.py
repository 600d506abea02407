"""From all that fits to the best few: a rule, or a shortlist that a model scores."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu._native import REASONS, Fits
from shunlu.errors import InvalidInput
from shunlu.matching.features import FEATURES, FitRows, feature_matrix
from shunlu.matching.items import Scene
from shunlu.matching.settings import RIDER_SIDE, MatchingSettings, RankingSettings
from shunlu.matching.stopwatch import Stopwatch
from shunlu.models.repository import Repository
from shunlu.models.runtime import Model

RULE = "rule"
# This share of a shortlist goes to the least detours, whatever the rule thinks of them.
LEAST_DETOUR_SHARE = 0.2

Scores = NDArray[np.float32]
Positions = NDArray[np.int64]

log = logging.getLogger(__name__)


def on_the_way(fits: FitRows) -> Scores:
    # A trip with no destination has no overlap.
    scores: Scores = 0.8 * np.fmax(fits["overlap"], 0) + 0.2 * fits["shared_fraction"]
    return scores


def nearest(fits: FitRows) -> Scores:
    scores: Scores = 300 / (300 + fits["approach_s"])
    return scores


Rule = Callable[[FitRows], Scores]
RULES: Mapping[str, Rule] = {"on_the_way": on_the_way, "nearest": nearest}


@dataclass(slots=True)
class Ranking:
    """Best first."""

    ids: list[str]
    scores: Scores
    rows: FitRows
    ranker: str
    fallback: str
    """Why the rule ranked where a model should have."""
    fits: Fits

    @property
    def feasible_count(self) -> int:
        return len(self.fits.rows)

    @property
    def fallen(self) -> dict[str, int]:
        """How many did not fit, by the test at which they fell."""
        return {reason: n for reason, n in zip(REASONS, self.fits.fallen, strict=True) if n}


@dataclass(frozen=True)
class Ranker:
    settings: RankingSettings
    model: Model | None = None
    fallback: str = ""

    @property
    def name(self) -> str:
        return self.model.name if self.model else RULE

    def rank(self, fits: Fits, limit: int, watch: Stopwatch) -> Ranking:
        rows = fits.rows
        among, scores = np.arange(len(rows)), RULES[self.settings.rule](rows)
        ranker, fallback = self.name, self.fallback
        if self.model and len(rows):
            shortlist = self.shortlist(fits, scores, limit)
            watch.lap("coarse_rank")
            features = feature_matrix(rows.take(shortlist), self.model.features)
            watch.lap("features")
            try:
                among, scores = shortlist, self.model.score(features)
            except InvalidInput as error:
                ranker, fallback = RULE, str(error)
            watch.lap("model")
        best = fits.best(among, scores, limit)
        chosen = among[best]
        ranking = Ranking(fits.ids(chosen), scores[best], rows.take(chosen), ranker, fallback, fits)
        watch.lap("final_rank")
        return ranking

    def shortlist(self, fits: Fits, rule_scores: Scores, limit: int) -> Positions:
        size = max(self.settings.shortlist_size, limit)
        return fits.shortlist(rule_scores, size, round(LEAST_DETOUR_SHARE * size))


def load_rankers(settings: MatchingSettings, models: Repository | None) -> Mapping[str, Ranker]:
    """By scene, and for the rider's side."""
    sections: dict[str, RankingSettings] = {scene.value: settings.of(scene) for scene in Scene}
    sections[RIDER_SIDE] = settings.rider_side
    return {name: _load_ranker(name, section, models) for name, section in sections.items()}


def _load_ranker(scene: str, settings: RankingSettings, models: Repository | None) -> Ranker:
    if settings.ranker == RULE:
        return Ranker(settings)
    try:
        model = models.load_promoted(settings.ranker or scene) if models else None
        if model is None and settings.ranker:
            raise InvalidInput("BAD_MODEL", f"no model named {settings.ranker} is promoted.")
        if model and (unknown := [name for name in model.features if name not in FEATURES]):
            raise InvalidInput("BAD_MODEL", f"{model.name} needs unknown features: {unknown}.")
    except InvalidInput as error:
        log.warning("the rule ranks in place of a model", extra={"scene": scene, "why": str(error)})
        return Ranker(settings, fallback=str(error))
    return Ranker(settings, model)
