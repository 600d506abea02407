from collections.abc import Callable, Mapping

from shunlu.experiments.running import Experiments
from shunlu.models.live import Loaded
from shunlu.models.repository import Version
from shunlu.store.records import Store
from shunlu.travel.settings import TravelSettings

TRAVEL_PREPARERS: Mapping[str, Callable[[Version], object]] = {}


class Recommender:
    def __init__(
        self,
        settings: TravelSettings,
        store: Store,
        models: Callable[[], Loaded],
        experiments: Experiments,
        now_s: float,
    ) -> None:
        self._store = store

    def tidy(self, now_s: float) -> None:
        pass

    def warm_up(self, now_s: float) -> None:
        pass
