"""The one place that builds the parts and wires them together."""

import threading
from pathlib import Path

from shunlu.config import Section
from shunlu.errors import InvalidInput, Unsupported
from shunlu.geo import Datum
from shunlu.matching.book import Book
from shunlu.matching.index import Index
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking import load_rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Mapped, Terrain
from shunlu.matching.unmapped import Unmapped
from shunlu.models.repository import Repository
from shunlu.roads.network import Roads
from shunlu.store.sqlite import SqliteStore


class AppSettings(Section):
    roads: Path | None = None
    no_map: bool = False
    state: Path = Path("shunlu-state")
    models: Path | None = None
    datum: Datum = Datum.WGS84
    matching: MatchingSettings = MatchingSettings()


class App:
    def __init__(self, settings: AppSettings, now_s: float) -> None:
        self.settings = settings
        self.started_s = now_s
        self._reloading = threading.Lock()
        terrain = _terrain(settings)
        rankers = load_rankers(settings.matching, _models(settings))
        store = SqliteStore(settings.state)
        self.book = Book(store, terrain, settings.matching, rankers, now_s)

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
    return Matcher(index, load_rankers(settings.matching, _models(settings)))


def _terrain(settings: AppSettings) -> Terrain:
    if settings.no_map == (settings.roads is not None):
        raise InvalidInput(
            "BAD_SETTING",
            "Give either --roads DIR, a folder from `shunlu roads build`, or --no-map, "
            "which only estimates.",
        )
    if settings.roads is None:
        return Unmapped(settings.matching.without_map)
    return Mapped(Roads.load(settings.roads), settings.matching)


def _models(settings: AppSettings) -> Repository | None:
    if settings.models is None:
        return None
    if not settings.models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{settings.models} is not a folder.", "models")
    return Repository(settings.models)
