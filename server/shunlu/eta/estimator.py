"""Serves the promoted ETA model, with real-time features from the recorded events."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput, ShunluError, Unavailable, Unsupported, map_valid
from shunlu.eta.event_log import EventLog
from shunlu.eta.features import OrderFeatures
from shunlu.eta.model import KIND, DeliveryEstimate, EtaModel
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import NO_REAL_TIME
from shunlu.eta.settings import EtaSettings
from shunlu.platform import Domain, Platform


class Estimator(Domain):
    def __init__(self, settings: EtaSettings, platform: Platform, now_s: float) -> None:
        self.settings = settings
        self.events = EventLog(platform.store, settings.max_tracked, now_s)
        self._models = platform.models
        self._roads = platform.roads

    def model(self) -> EtaModel:
        """A request calls this once, so that a promotion cannot change its model midway."""
        if (model := self._models().find(KIND, EtaModel)) is None:
            raise Unsupported(
                "NO_MODEL",
                "no delivery model is promoted. Run `shunlu eta train --models DIR --promote`, "
                "and serve with that --models.",
            )
        return model

    def predict(
        self,
        model: EtaModel,
        orders: Sequence[DeliveryOrder | InvalidInput],
        now_s: float,
        *,
        explain: bool = False,
    ) -> list[DeliveryEstimate | ShunluError]:
        features, max_age_s = self.events.features, self.settings.max_order_age_s

        def estimate(rows: list[OrderFeatures]) -> Sequence[DeliveryEstimate | ShunluError]:
            real_time = [NO_REAL_TIME] * len(rows)
            if features.has_recent(model.signals, now_s):
                current = features.read([r.order.id for r in rows], [r.keys for r in rows], now_s)
                real_time = [
                    values if abs(row.order.placed_s - now_s) <= max_age_s else NO_REAL_TIME
                    for row, values in zip(rows, current, strict=True)
                ]
            return model.estimate_each(rows, real_time, explain=explain)

        try:
            return map_valid(model.extract_each(orders, self._roads()), estimate)
        except InvalidInput as error:  # The model is at fault, and not the caller's input.
            raise Unavailable(error.reason, str(error)) from error

    def catch_up(self, now_s: float) -> None:
        self.events.catch_up(now_s)

    def maintain(self, now_s: float) -> None:
        self.events.features.forget(now_s)

    def warm_up(self, now_s: float) -> None:
        if model := self._models().find(KIND, EtaModel):
            self.predict(model, [DeliveryOrder("", "", now_s)], now_s)
