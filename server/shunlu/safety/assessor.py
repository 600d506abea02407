from collections.abc import Callable, Mapping

from shunlu.models.live import Loaded
from shunlu.models.repository import Version
from shunlu.safety.labels import Labels
from shunlu.safety.settings import SafetySettings
from shunlu.store.records import Store

RISK_PREPARERS: Mapping[str, Callable[[Version], object]] = {}


class Assessor:
    def __init__(
        self, settings: SafetySettings, store: Store, models: Callable[[], Loaded], now_s: float
    ) -> None:
        self.labels = Labels(settings.labels, store)

    def tidy(self, now_s: float) -> None:
        pass

    def warm_up(self, now_s: float) -> None:
        pass
