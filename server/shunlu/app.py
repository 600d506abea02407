"""The one place that builds the parts and wires them together."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shunlu.config import Section
from shunlu.errors import InvalidInput, Unsupported
from shunlu.eta.estimator import ETA_PREPARERS, Estimator
from shunlu.eta.settings import EtaSettings
from shunlu.events.folder import LogFolder, LogSettings
from shunlu.events.journal import Journal
from shunlu.events.recorder import Recorder
from shunlu.experiments.running import Experiments
from shunlu.geo import Datum
from shunlu.incentives.coupons.dictionary import COUPON_PREPARERS
from shunlu.incentives.subsidy.quotes import SUBSIDY_PREPARERS, Subsidies
from shunlu.matching.book import Book
from shunlu.matching.index import Index
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking import learned
from shunlu.matching.ranking.pairings import Pairings
from shunlu.matching.ranking.ranker import Demotion
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Mapped, Terrain
from shunlu.matching.unmapped import Unmapped
from shunlu.models.live import LiveModels, Loaded
from shunlu.models.repository import RANKER, Repository, Version
from shunlu.models.shelf import ModelShelf
from shunlu.roads.network import Roads
from shunlu.safety.assessor import RISK_PREPARERS, Assessor
from shunlu.safety.conversation import Party
from shunlu.safety.risk_model import user_key
from shunlu.safety.settings import SafetySettings
from shunlu.safety.watch.watches import WATCH_PREPARERS, Watches
from shunlu.store.sqlite import SqliteStore
from shunlu.travel.recommender import TRAVEL_PREPARERS, Recommender
from shunlu.travel.settings import TravelSettings


class AppSettings(Section):
    roads: Path | None = None
    no_map: bool = False
    state: Path = Path("shunlu-state")
    models: Path | None = None
    datum: Datum = Datum.WGS84
    logs: LogSettings = LogSettings()
    matching: MatchingSettings = MatchingSettings()
    safety: SafetySettings = SafetySettings()
    eta: EtaSettings = EtaSettings()
    travel: TravelSettings = TravelSettings()


class App:
    def __init__(self, settings: AppSettings, now_s: float, *, simulated: bool = False) -> None:
        self.settings = settings
        self.started_s = now_s
        self._reloading = threading.Lock()
        terrain = _terrain(settings)
        models = _models(settings)
        store = SqliteStore(settings.state)
        self.assessor = Assessor(settings.safety, store, self.models, now_s)
        self.rankers = Rankers(settings.matching.ranking(), models)
        self.experiments = Experiments(store, now_s)
        self.refresh_models()
        journal = Journal(store, self.rankers.real_time, now_s)
        logs = LogFolder(settings.logs.folder or settings.state / "logs", simulated=simulated)
        self.recorder = Recorder(journal, logs, settings.logs)
        self.book = Book(store, journal, terrain, settings.matching, self.rankers, now_s)
        self.watches = Watches(settings.safety.watch, store, self.models, self.any_roads, now_s)
        self.subsidies = Subsidies(store, self.models, now_s)
        self.estimator = Estimator(settings.eta, store, self.models, self.any_roads, now_s)
        self.recommender = Recommender(settings.travel, store, self.models, self.experiments, now_s)
        drivers, riders = (partial(self.assessor.standings.risky, party) for party in Party)
        self._pairings = Pairings(store, user_key, drivers, riders)
        self.keep_apart(now_s)

    def models(self) -> Loaded:
        return self.rankers.loaded

    def chores(self) -> list[Callable[[float], None]]:
        """To be done every second or so. None depends on another."""
        return [
            self.book.tidy,
            self.rankers.real_time.forget,
            lambda _: self.refresh_models(),
            self.copy_experiments,
            self.recorder.tidy,
            self.keep_apart,
            self.watches.tidy,
            self.subsidies.tidy,
            self.estimator.tidy,
            self.recommender.tidy,
        ]

    def tidy(self, now_s: float) -> None:
        for chore in (*self.chores(), self.recorder.compact):
            chore(now_s)

    def warm_up(self, now_s: float) -> None:
        for part in (self.assessor, self.watches, self.subsidies, self.estimator, self.recommender):
            part.warm_up(now_s)

    def keep_apart(self, now_s: float) -> None:
        """Matching hears of safety only while there is both a poor driver and a demanding rider."""
        self.assessor.tidy(now_s)
        demotions: tuple[Demotion, ...] = ()
        keep = self.settings.safety.risk.apart_keep
        if keep < 1 and all(map(self.assessor.standings.count, Party)):
            self._pairings.catch_up(now_s)
            demotions = (Demotion("risky_pair", keep, self._pairings.applies),)
        self.rankers.use_demotions(demotions)

    def copy_experiments(self, now_s: float) -> None:
        self.experiments.copy_to(self.recorder.folder)

    def refresh_models(self) -> None:
        self.rankers.refresh(self.experiments.running)

    def any_roads(self) -> Roads | None:
        terrain = self.book.view.index.terrain
        return terrain.roads if isinstance(terrain, Mapped) else None

    @property
    def roads(self) -> Roads:
        if (roads := self.any_roads()) is None:
            raise Unsupported("NO_MAP", "this server was started with --no-map.")
        return roads

    def reload_roads(self, now_s: float) -> None:
        if self.settings.no_map:
            raise Unsupported("NO_MAP", "this server was started with --no-map.")
        with self._reloading:
            self.book.use_terrain(_terrain(self.settings), now_s)

    def close(self) -> None:
        self.book.store.close()


def matcher_in_memory(settings: AppSettings, roads: Roads) -> Matcher:
    """For work on files, where nothing is stored."""
    index = Index(Mapped(roads, settings.matching), settings.matching)
    return Matcher(index, Rankers(settings.matching.ranking(), _models(settings)))


def model_shelf(folder: Path) -> ModelShelf:
    repository = Repository(folder)
    return ModelShelf(repository, partial(_prepare, repository))


def live_models(repository: Repository) -> LiveModels:
    return LiveModels(repository, partial(_prepare, repository))


def _prepare(repository: Repository, version: Version) -> object:
    """Ready to serve. A ranker has any free name, and all else is named after its kind."""
    by_kind = {
        **learned.preparers(repository),
        **COUPON_PREPARERS,
        **SUBSIDY_PREPARERS,
        **RISK_PREPARERS,
        **WATCH_PREPARERS,
        **ETA_PREPARERS,
        **TRAVEL_PREPARERS,
    }
    kind = version.manifest.kind
    if kind != (version.name if version.name in by_kind else RANKER):
        raise InvalidInput(
            "BAD_MODEL", f"{version} is of the kind {kind!r}, which has no use there."
        )
    try:
        return by_kind[kind](version)
    except (LookupError, ValueError, TypeError) as error:
        message = f"{version} has missing or wrong arrays: {error}."
        raise InvalidInput("BAD_MODEL", message) from error


def _terrain(settings: AppSettings) -> Terrain:
    if settings.no_map == (settings.roads is not None):
        raise InvalidInput(
            "BAD_SETTING",
            "Give either --roads DIR, a folder from `shunlu roads build`, or --no-map, "
            "which only estimates.",
        )
    if settings.roads is None:
        return Unmapped(settings.matching.without_map)
    # In memory, or copying a new map over the folder would change the roads under a search.
    return Mapped(Roads.load(settings.roads, in_memory=True), settings.matching)


def _models(settings: AppSettings) -> LiveModels | None:
    if settings.models is None:
        return None
    if not settings.models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{settings.models} is not a folder.", "models")
    return live_models(Repository(settings.models))
