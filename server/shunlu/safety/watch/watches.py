from collections.abc import Callable, Mapping

from shunlu.models.live import Loaded
from shunlu.models.repository import Version
from shunlu.roads.network import Roads
from shunlu.safety.watch.settings import WatchSettings
from shunlu.store.records import Store

WATCH_PREPARERS: Mapping[str, Callable[[Version], object]] = {}


class Watches:
    def __init__(
        self,
        settings: WatchSettings,
        store: Store,
        models: Callable[[], Loaded],
        roads: Callable[[], Roads | None],
        now_s: float,
    ) -> None:
        self._store = store

    def tidy(self, now_s: float) -> None:
        pass

    def flush(self, now_s: float) -> None:
        pass

    def warm_up(self, now_s: float) -> None:
        pass
