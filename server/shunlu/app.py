"""The one place that builds the parts and wires them together."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shunlu.config import Section
from shunlu.errors import InvalidInput, Unsupported
from shunlu.events.folder import LogFolder, LogSettings
from shunlu.events.journal import Journal
from shunlu.events.recorder import Recorder
from shunlu.experiments.running import Experiments
from shunlu.geo import Datum
from shunlu.matching.book import Book
from shunlu.matching.index import Index
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.learned import prepare
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Mapped, Terrain
from shunlu.matching.unmapped import Unmapped
from shunlu.models.repository import Repository
from shunlu.models.shelf import ModelShelf
from shunlu.roads.network import Roads
from shunlu.store.sqlite import SqliteStore


class AppSettings(Section):
    roads: Path | None = None
    no_map: bool = False
    state: Path = Path("shunlu-state")
    models: Path | None = None
    datum: Datum = Datum.WGS84
    logs: LogSettings = LogSettings()
    matching: MatchingSettings = MatchingSettings()


class App:
    def __init__(self, settings: AppSettings, now_s: float, *, simulated: bool = False) -> None:
        self.settings = settings
        self.started_s = now_s
        self._reloading = threading.Lock()
        terrain = _terrain(settings)
        self.rankers = _rankers(settings)
        store = SqliteStore(settings.state)
        self.experiments = Experiments(store, now_s)
        self.refresh_rankers()
        journal = Journal(store, self.rankers.real_time, now_s)
        logs = LogFolder(settings.logs.folder or settings.state / "logs", simulated=simulated)
        self.recorder = Recorder(journal, logs, settings.logs)
        self.book = Book(store, journal, terrain, settings.matching, self.rankers, now_s)

    def chores(self) -> list[Callable[[float], None]]:
        """To be done every second or so. None depends on another."""
        return [
            self.book.tidy,
            self.rankers.real_time.forget,
            lambda _: self.refresh_rankers(),
            self.copy_experiments,
            self.recorder.tidy,
        ]

    def tidy(self, now_s: float) -> None:
        for chore in (*self.chores(), self.recorder.compact):
            chore(now_s)

    def copy_experiments(self, now_s: float) -> None:
        self.experiments.copy_to(self.recorder.folder)

    def refresh_rankers(self) -> None:
        self.rankers.refresh(self.experiments.running)

    @property
    def roads(self) -> Roads:
        terrain = self.book.view.index.terrain
        if not isinstance(terrain, Mapped):
            raise Unsupported("NO_MAP", "this server was started with --no-map.")
        return terrain.roads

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
    return Matcher(index, _rankers(settings))


def model_shelf(folder: Path) -> ModelShelf:
    repository = Repository(folder)
    return ModelShelf(repository, partial(prepare, repository))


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


def _rankers(settings: AppSettings) -> Rankers:
    if settings.models and not settings.models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{settings.models} is not a folder.", "models")
    return Rankers(
        settings.matching.ranking(), Repository(settings.models) if settings.models else None
    )
