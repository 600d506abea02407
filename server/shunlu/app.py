"""The one place that builds the parts and wires them together."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr

from shunlu.config import Section
from shunlu.errors import InvalidInput, Unsupported
from shunlu.eta.estimator import Estimator
from shunlu.eta.settings import EtaSettings
from shunlu.events.folder import LogFolder
from shunlu.events.journal import Journal
from shunlu.events.recorder import Recorder
from shunlu.events.settings import LogSettings
from shunlu.experiments.design import Experiment
from shunlu.experiments.running import Experiments
from shunlu.geo import Datum
from shunlu.incentives.subsidy.quotes import Subsidies
from shunlu.matching.book import Book
from shunlu.matching.cost_model import CostModel, RoadCosts
from shunlu.matching.map_change import check_same_area
from shunlu.matching.matcher import Matcher
from shunlu.matching.polyline_costs import PolylineCosts
from shunlu.matching.ranking.ranker import Demotion
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.risky_pairs import RiskyPairFilter
from shunlu.matching.settings import MatchingSettings
from shunlu.model_kinds import live_models
from shunlu.models.live import LiveModels, ModelSnapshot
from shunlu.models.repository import Repository
from shunlu.roads.network import Roads
from shunlu.roads.shared_copy import SharedCopy
from shunlu.safety.assessor import Assessor
from shunlu.safety.conversation import Party
from shunlu.safety.settings import SafetySettings
from shunlu.safety.watch.watches import Watches
from shunlu.store.freshness import Views
from shunlu.store.records import Store
from shunlu.store.sqlite import SqliteStore
from shunlu.travel import arms as travel_arms
from shunlu.travel.recommender import Recommender
from shunlu.travel.settings import TravelSettings

MAX_WORKERS = 256


class AppSettings(Section):
    roads: Path | None = None
    no_map: bool = False
    timezone: str | None = None
    state: Path = Path("shunlu-state")
    store: SecretStr | None = None
    trust_store: bool = False
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] = 1
    models: Path | None = None
    datum: Datum = Datum.WGS84
    logs: LogSettings = LogSettings()
    matching: MatchingSettings = MatchingSettings()
    safety: SafetySettings = SafetySettings()
    eta: EtaSettings = EtaSettings()
    travel: TravelSettings = TravelSettings()

    @property
    def is_shared(self) -> bool:
        """Whether other processes write to the same store."""
        return self.workers > 1 or self.store is not None


class App:
    def __init__(self, settings: AppSettings, now_s: float, *, simulated: bool = False) -> None:
        self.settings = settings
        self.started_s = now_s
        self._reloading = threading.Lock()
        self._roads_folder, cost_model = _current_cost_model(settings)
        models = _models(settings)
        self.store = store = open_store(settings)
        self.assessor = Assessor(settings.safety, store, self.models, now_s)
        self.rankers = Rankers(settings.matching.ranking(), models)
        self.experiments = Experiments(store, now_s)
        self.refresh_models()
        journal = Journal(store, self.rankers.real_time, now_s)
        logs = LogFolder(settings.logs.folder or settings.state / "logs", simulated=simulated)
        self.recorder = Recorder(journal, logs, settings.logs, self.experiments.holds)
        self.book = Book(store, self.recorder, cost_model, settings.matching, self.rankers, now_s)
        self.watches = Watches(settings.safety.watch, store, self.models, self.any_roads, now_s)
        self.subsidies = Subsidies(store, self.models, now_s)
        self.estimator = Estimator(settings.eta, store, self.models, self.any_roads, now_s)
        self.recommender = Recommender(settings.travel, store, self.models, self.experiments, now_s)
        drivers, riders = (partial(self.assessor.standings.risky, party) for party in Party)
        self._risky_pairs = RiskyPairFilter(drivers, riders)
        self.keep_apart(now_s)
        self.views = self._views()

    def _views(self) -> dict[str, Views]:
        """By domain, what its calls read from memory."""
        experiments, standings = self.experiments.catch_up, self.assessor.catch_up
        followed = {
            "matching": (self.book.catch_up, self.recorder.catch_up),
            "experiments": (experiments,),
            "incentives": (self.subsidies.catch_up,),
            "safety": (standings, self.watches.catch_up),
            "eta": (self.estimator.catch_up,),
            "travel": (experiments, self.recommender.catch_up),
        }
        return {name: Views(self.store, *catch_ups) for name, catch_ups in followed.items()}

    def catch_up(self, now_s: float) -> None:
        with self.store.revision() as moment:
            for views in self.views.values():
                views.reach(moment, now_s)

    def models(self) -> ModelSnapshot:
        return self.rankers.loaded

    def chores(self) -> list[Callable[[float], None]]:
        """To be done every second or so. None depends on another."""
        return [
            self.book.maintain,
            self.rankers.real_time.forget,
            lambda _: self.refresh_models(),
            self.copy_experiments,
            self.keep_apart,
            self.watches.maintain,
            self.subsidies.maintain,
            self.estimator.maintain,
            self.recommender.maintain,
        ]

    def log_chores(self) -> list[Callable[[float], None]]:
        """These wait for no other chore, since a crash loses the responses that are unwritten."""
        recorder = self.recorder
        return [
            recorder.record_for_others,
            recorder.untied.settle,
            recorder.make_room,
            recorder.maintain,
        ]

    def maintain(self, now_s: float) -> None:
        for chore in (*self.chores(), *self.log_chores(), self.recorder.compact):
            chore(now_s)

    def warm_up(self, now_s: float) -> None:
        for part in (self.assessor, self.watches, self.subsidies, self.estimator, self.recommender):
            part.warm_up(now_s)

    def keep_apart(self, now_s: float) -> None:
        """Matching hears of safety only while there is both a poor driver and a demanding rider."""
        self.assessor.maintain(now_s)
        demotions: tuple[Demotion, ...] = ()
        keep = self.settings.safety.risk.apart_keep
        if keep < 1 and all(map(self.assessor.standings.count, Party)):
            demotions = (Demotion("risky_pair", keep, self._risky_pairs.applies),)
        self.rankers.use_demotions(demotions)

    def copy_experiments(self, now_s: float) -> None:
        self.experiments.copy_to(self.recorder.folder)

    def refresh_models(self) -> None:
        travel_models = partial(travel_arms.wanted_models, self.settings.travel)
        self.rankers.refresh(self.experiments.running, travel_models)

    def check_experiments(self, experiments: Sequence[Experiment]) -> None:
        """Whether the last could join the others."""
        if experiments[-1].scene == travel_arms.SCENE:
            travel_arms.check_experiments(self.settings.models, experiments)
        else:
            self.rankers.check(experiments)

    def any_roads(self) -> Roads | None:
        cost_model = self.book.view.cost_model
        return cost_model.roads if isinstance(cost_model, RoadCosts) else None

    @property
    def roads(self) -> Roads:
        if (roads := self.any_roads()) is None:
            raise Unsupported("NO_MAP", "this server was started with --no-map.")
        return roads

    def reload_roads(self, now_s: float, *, force: bool = False) -> None:
        """Unless it is forced, it refuses the map of another area."""
        settings, old = self.settings, self.roads
        assert settings.roads
        with self._reloading:
            new = Roads.load(settings.roads, in_memory=True)
            check_timezone(settings, new)
            if not force:
                check_same_area(old, new, self.store, settings.matching.snap_radius_m, now_s)
            if settings.is_shared:
                SharedCopy(settings.state).replace(new)
            else:
                self.book.use_cost_model(RoadCosts(new, settings.matching), now_s)
        del new  # Workers map the shared copy instead.
        self.follow_roads(now_s)

    def follow_roads(self, now_s: float) -> None:
        """Moves to the map that another worker was asked to load."""
        with self._reloading:
            if _roads_folder(self.settings) != self._roads_folder:
                folder, cost_model = _current_cost_model(self.settings)
                self.book.use_cost_model(cost_model, now_s)
                self._roads_folder = folder

    def close(self) -> None:
        self.store.close()


def open_store(settings: AppSettings) -> Store:
    if settings.store is None:
        return SqliteStore(settings.state, is_shared=settings.is_shared)
    from shunlu.store.redis import RedisStore  # Its client is slow to import.

    return RedisStore(settings.store.get_secret_value(), is_trusted=settings.trust_store)


def matcher_in_memory(settings: AppSettings, roads: Roads) -> Matcher:
    """For work on files, where nothing is stored."""
    cost_model = RoadCosts(roads, settings.matching)
    return Matcher.empty(
        cost_model, settings.matching, Rankers(settings.matching.ranking(), _models(settings))
    )


def check_timezone(settings: AppSettings, roads: Roads) -> None:
    if settings.timezone not in (None, roads.zone.key):
        message = f"is {settings.timezone}, but the map's is {roads.zone.key}. Leave it unset."
        raise InvalidInput("BAD_SETTING", message, "timezone")


def _roads_folder(settings: AppSettings) -> Path | None:
    if settings.no_map == (settings.roads is not None):
        raise InvalidInput(
            "BAD_SETTING",
            "Give either --roads DIR, a folder from `shunlu roads build`, or --no-map, "
            "which only estimates.",
        )
    if settings.roads and settings.is_shared:
        return SharedCopy(settings.state).current()
    return settings.roads


def _current_cost_model(settings: AppSettings) -> tuple[Path | None, CostModel]:
    is_copied = settings.roads and settings.is_shared
    with SharedCopy(settings.state).pinned() if is_copied else nullcontext():
        folder = _roads_folder(settings)
        return folder, _cost_model(settings, folder)


def _cost_model(settings: AppSettings, folder: Path | None) -> CostModel:
    if folder is None:
        return PolylineCosts(settings.matching.without_map, settings.timezone or "UTC")
    # The user's folder is read into memory, or copying over it would change the roads mid-search.
    roads = Roads.load(folder, in_memory=not settings.is_shared)
    check_timezone(settings, roads)
    return RoadCosts(roads, settings.matching)


def _models(settings: AppSettings) -> LiveModels | None:
    if settings.models is None:
        return None
    if not settings.models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{settings.models} is not a folder.", "models")
    return live_models(Repository(settings.models))
