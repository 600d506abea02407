"""The one place that builds the parts and wires them together."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr

from shunlu.config import Section
from shunlu.errors import InvalidInput
from shunlu.eta.estimator import Estimator
from shunlu.eta.settings import EtaSettings
from shunlu.events.folder import LogFolder
from shunlu.events.journal import Journal
from shunlu.events.recorder import Recorder
from shunlu.events.settings import LogSettings
from shunlu.experiments.design import Experiment
from shunlu.experiments.running import Experiments
from shunlu.geo import Datum
from shunlu.incentives.coupons.answers import Coupons
from shunlu.incentives.subsidy.quotes import Subsidies
from shunlu.live_traffic.map_speeds import SpeedsByMap
from shunlu.live_traffic.stored_updates import StoredUpdates
from shunlu.live_traffic.updater import TrafficCounts, TrafficUpdater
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
from shunlu.platform import Domain, Platform
from shunlu.roads.live import LiveRoads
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
_NO_MODELS = ModelSnapshot()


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
        """Tells whether other processes write to the same store."""
        return self.workers > 1 or self.store is not None


class App:
    def __init__(self, settings: AppSettings, now_s: float, *, simulated: bool = False) -> None:
        """A simulated one marks its logs as such, and its store is not durable."""
        self.settings = settings
        self.started_s = now_s
        self._roads = roads = _live_roads(settings)
        self._models = _live_models(settings)
        self._refreshing = threading.Lock()
        self.store = store = open_store(settings, is_durable=not simulated)
        self.experiments = Experiments(store, now_s)
        self.platform = platform = Platform(
            store, self.experiments, self.models, lambda: roads.current
        )

        self.rankers = Rankers(settings.matching.ranking(), self._models)
        journal = Journal(store, self.rankers.real_time, now_s)
        logs = LogFolder(settings.logs.folder or settings.state / "logs", simulated=simulated)
        self.recorder = Recorder(journal, logs, settings.logs, self.experiments.holds)
        cost_model = _cost_model(settings, roads.current)
        self.traffic_updates = StoredUpdates(store, now_s)
        speeds = SpeedsByMap(self.traffic_updates)
        self.book = Book(
            platform,
            self.recorder,
            cost_model,
            settings.matching,
            self.rankers,
            now_s,
            speeds.live_speeds,
        )
        self.traffic = TrafficUpdater(store, speeds, self.book.refresh_weights)
        self.coupons = Coupons(platform, now_s)
        self.subsidies = Subsidies(platform, now_s)
        self.assessor = Assessor(settings.safety, platform, now_s)
        self.watches = Watches(settings.safety.watch, platform, now_s)
        self.estimator = Estimator(settings.eta, platform, now_s)
        self.recommender = Recommender(settings.travel, platform, now_s)

        domains: dict[str, list[Domain]] = {
            "matching": [self.book],
            "incentives": [self.coupons, self.subsidies],
            "safety": [self.assessor, self.watches],
            "eta": [self.estimator],
            "travel": [self.recommender],
        }
        self._domains = [part for parts in domains.values() for part in parts]
        self.views = {
            name: Views(store, *(part.catch_up for part in parts))
            for name, parts in domains.items()
        }
        self.views["experiments"] = Views(store, self.experiments.catch_up)
        # No call waits for this one, and it only reads the updates: `traffic.refresh` applies them.
        self.views["traffic"] = Views(store, self.traffic_updates.catch_up)

        drivers, riders = (partial(self.assessor.user_profiles.risky, party) for party in Party)
        self._risky_pairs = RiskyPairFilter(drivers, riders)
        self.refresh_models()
        self.keep_apart(now_s)

    def catch_up(self, now_s: float) -> None:
        with self.store.revision() as revision:
            for views in self.views.values():
                views.advance_to(revision, now_s)

    def models(self) -> ModelSnapshot:
        return self._models.loaded if self._models else _NO_MODELS

    def maintenance_tasks(self) -> list[Callable[[float], None]]:
        """These run about once a second. A task that fails does not stop the others."""
        return [
            lambda _: self.refresh_models(),
            self.copy_experiments,
            *(domain.maintain for domain in self._domains),
            lambda _: self._use_demotions(),
            partial(self.platform.purge, self._domains),
        ]

    def log_tasks(self) -> list[Callable[[float], None]]:
        """These wait for no other task, since a crash loses the responses that are unwritten."""
        recorder = self.recorder
        return [
            recorder.record_for_others,
            recorder.unjoined.count_overdue,
            recorder.make_room,
            recorder.maintain,
        ]

    def shutdown_tasks(self) -> list[Callable[[float], None]]:
        flushes = (domain.flush for domain in self._domains)
        return [*flushes, self.copy_experiments, self.recorder.flush, self.traffic.leave]

    def maintain(self, now_s: float) -> None:
        """Runs every background task once, for a caller with its own clock."""
        slow_tasks = self.recorder.compact, self.traffic.refresh, self.traffic_updates.compact
        for task in (*self.maintenance_tasks(), *self.log_tasks(), *slow_tasks):
            task(now_s)

    def warm_up(self, now_s: float) -> None:
        for domain in self._domains:
            domain.warm_up(now_s)

    def keep_apart(self, now_s: float) -> None:
        """Applies users' latest histories to matching now, without waiting for maintenance."""
        self.assessor.maintain(now_s)
        self._use_demotions()

    def _use_demotions(self) -> None:
        """Matching hears of safety only while there is both a poor driver and a demanding rider."""
        demotions: tuple[Demotion, ...] = ()
        keep = self.settings.safety.risk.apart_keep
        if keep < 1 and all(map(self.assessor.user_profiles.count, Party)):
            demotions = (Demotion("risky_pair", keep, self._risky_pairs.applies),)
        self.rankers.use_demotions(demotions)

    def copy_experiments(self, now_s: float) -> None:
        self.experiments.copy_to(self.recorder.folder)

    def refresh_models(self) -> None:
        """Loads what is promoted or pinned. Requests use the old models until the new are warm."""
        with self._refreshing:
            running = self.experiments.running()
            if self._models:
                self._models.refresh(
                    model for domain in self._domains for model in domain.pinned_models(running)
                )
            self.rankers.use(self.models(), running)
            self.rankers.warm_explainers()

    def check_experiments(self, experiments: Sequence[Experiment]) -> None:
        """Refuses the last experiment if it cannot run beside the others."""
        if experiments[-1].scene == travel_arms.SCENE:
            travel_arms.check_experiments(self.settings.models, experiments)
        else:
            self.rankers.check(experiments)

    @property
    def roads(self) -> Roads:
        return self._roads.required()

    def traffic_counts(self) -> TrafficCounts:
        return self.traffic.counts(self._roads.current)

    def reload_roads(self, now_s: float, *, force: bool = False) -> None:
        """Reads the map again. Unless forced, it refuses the map of another area."""
        old, radius_m = self.roads, self.settings.matching.snap_radius_m

        def check(new: Roads) -> None:
            if not force:
                check_same_area(old, new, self.store, radius_m, now_s)

        self._roads.reload(check, partial(self._use_roads, now_s))

    def follow_roads(self, now_s: float) -> None:
        self._roads.follow(partial(self._use_roads, now_s))

    def _use_roads(self, now_s: float, roads: Roads) -> None:
        self.book.use_cost_model(_cost_model(self.settings, roads), now_s)

    def close(self) -> None:
        self.store.close()


def open_store(settings: AppSettings, *, is_durable: bool = True) -> Store:
    if settings.store is None:
        return SqliteStore(settings.state, is_shared=settings.is_shared, is_durable=is_durable)
    from shunlu.store.redis import RedisStore  # Its client is slow to import.

    return RedisStore(settings.store.get_secret_value(), is_trusted=settings.trust_store)


def matcher_in_memory(settings: AppSettings, roads: Roads) -> Matcher:
    """Builds a matcher for work on files, where nothing is stored."""
    cost_model = RoadCosts(roads, settings.matching)
    return Matcher.empty(
        cost_model, settings.matching, Rankers(settings.matching.ranking(), _live_models(settings))
    )


def _live_roads(settings: AppSettings) -> LiveRoads:
    if settings.no_map == (settings.roads is not None):
        raise InvalidInput(
            "BAD_SETTING",
            "Give either --roads DIR, a folder from `shunlu roads build`, or --no-map, "
            "which only estimates.",
        )
    shared = SharedCopy(settings.state) if settings.roads and settings.is_shared else None
    return LiveRoads(settings.roads, shared, settings.timezone)


def _cost_model(settings: AppSettings, roads: Roads | None) -> CostModel:
    if roads is None:
        return PolylineCosts(settings.matching.without_map, settings.timezone or "UTC")
    return RoadCosts(roads, settings.matching)


def _live_models(settings: AppSettings) -> LiveModels | None:
    if settings.models is None:
        return None
    if not settings.models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{settings.models} is not a folder.", "models")
    return live_models(Repository(settings.models))
