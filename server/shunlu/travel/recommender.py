"""The travel domain in the server: it records actions, and gives states and recommendations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from itertools import repeat
from typing import NamedTuple

from shunlu.errors import Exhausted, InvalidInput, Unsupported
from shunlu.experiments.design import Experiment
from shunlu.platform import Domain, Platform
from shunlu.travel.actions import Action, ActionKind
from shunlu.travel.arms import pinned_models, settings_for
from shunlu.travel.calendar import Calendar
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.model import KIND, Recommendation, TravelModel
from shunlu.travel.recall import RecommendQuery
from shunlu.travel.settings import TravelSettings
from shunlu.travel.state import TravellerState, state_of
from shunlu.travel.traveller import Traveller
from shunlu.travel.traveller_store import TravellerStore
from shunlu.units import DAY_S

_NO_CATALOGUE = Catalogue([])


class Treatment(StrEnum):
    KEPT = auto()
    REPEATED = auto()
    UNKNOWN_ITEM = auto()
    PURCHASE_WITHOUT_CLICK = auto()


class RecommendResult(NamedTuple):
    items: list[Recommendation]
    model: TravelModel
    arms: list[str]
    fallback: str


class Recommender(Domain):
    def __init__(self, settings: TravelSettings, platform: Platform, now_s: float) -> None:
        self.travellers = TravellerStore(platform.store, settings.retention_days * DAY_S, now_s)
        self._settings = settings
        self._models = platform.models
        self._experiments = platform.experiments

    def catalogue_and_calendar(self) -> tuple[Catalogue, Calendar]:
        """Returns those of the default model. With no model, the catalogue is empty."""
        loaded = self._models()
        model = loaded.find(self._settings.model, TravelModel) or loaded.find(KIND, TravelModel)
        if model is None:
            return _NO_CATALOGUE, Calendar()
        return model.recall.catalogue, model.recall.calendar

    def record(
        self, entries: Sequence[tuple[str, Action]], now_s: float
    ) -> list[Treatment | Exhausted]:
        catalogue, _ = self.catalogue_and_calendar()
        by_user = defaultdict(list)
        for user_id, action in entries:
            by_user[user_id].append(action)
        treatments: dict[str, Iterator[Treatment | Exhausted]] = {
            user_id: repeat(done)
            if isinstance(done, Exhausted)
            else iter(_treatments(by_user[user_id], done.kept, done.traveller, catalogue))
            for user_id, done in self.travellers.record(by_user, now_s).items()
        }
        return [next(treatments[user_id]) for user_id, _ in entries]

    def state(self, user_id: str, now_s: float) -> TravellerState:
        return state_of(self.travellers.read(user_id, now_s), *self.catalogue_and_calendar(), now_s)

    def recommend(self, user_id: str, query: RecommendQuery, now_s: float) -> RecommendResult:
        settings, arms = settings_for(user_id, self._settings, self._experiments.running())
        loaded = self._models()
        wanted = loaded.find(settings.model, TravelModel)
        if not (model := wanted or loaded.find(KIND, TravelModel)):
            message = "no travel model is promoted. Run `shunlu travel train` with --promote."
            raise Unsupported("NO_MODEL", message)
        traveller = self.travellers.read(user_id, now_s)
        try:
            items = model.recommend(traveller, self.travellers.popularity, query, settings, now_s)
        except InvalidInput as error:
            if error.reason != "BAD_MODEL":
                raise
            raise Unsupported(error.reason, str(error)) from error
        return RecommendResult(items, model, arms, "" if wanted else "MODEL_NOT_LOADED")

    def catch_up(self, now_s: float) -> None:
        self._experiments.catch_up(now_s)
        self.travellers.catch_up(now_s)

    def pinned_models(self, experiments: Sequence[Experiment]) -> list[str]:
        return pinned_models(self._settings, experiments)

    def maintain(self, now_s: float) -> None:
        """Builds a new model's popularity table, so that no request has to."""
        for model in self._models().serving.values():
            if isinstance(model, TravelModel):
                self.travellers.popularity.table(model.recall.catalogue, now_s)

    def warm_up(self, now_s: float) -> None:
        state_of(Traveller(), *self.catalogue_and_calendar(), now_s)
        self.maintain(now_s)


def _treatments(
    actions: Sequence[Action], kept: Sequence[bool], traveller: Traveller, catalogue: Catalogue
) -> list[Treatment]:
    clicked_s = {
        a.item_id: a.time_s for a in reversed(traveller.actions) if a.kind is ActionKind.CLICK
    }

    def treatment(action: Action) -> Treatment:
        if action.item_id and len(catalogue) and action.item_id not in catalogue.rows:
            return Treatment.UNKNOWN_ITEM
        is_clicked = action.item_id in clicked_s and clicked_s[action.item_id] <= action.time_s
        if action.kind is ActionKind.BUY and not is_clicked:
            return Treatment.PURCHASE_WITHOUT_CLICK
        return Treatment.KEPT

    pairs = zip(actions, kept, strict=True)
    return [treatment(action) if is_kept else Treatment.REPEATED for action, is_kept in pairs]
