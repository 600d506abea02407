"""What a server does for deliveries: the promoted model, fed by the recorded events."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput, ShunluError, Unavailable, Unsupported, map_valid
from shunlu.eta.event_log import EventLog
from shunlu.eta.model import KIND, Estimate, EtaModel, Live
from shunlu.eta.orders import Order
from shunlu.eta.settings import EtaSettings
from shunlu.platform import Domain, Platform


class Estimator(Domain):
    def __init__(self, settings: EtaSettings, platform: Platform, now_s: float) -> None:
        self.settings = settings
        self.events = EventLog(platform.store, settings.max_tracked, now_s)
        self._models = platform.models
        self._roads = platform.roads

    def model(self) -> EtaModel:
        """A request asks once, so that a promotion cannot change it midway."""
        if (model := self._models().find(KIND, EtaModel)) is None:
            raise Unsupported(
                "NO_MODEL",
                "no delivery model is promoted. Run `shunlu eta train --models DIR --promote`, "
                "and serve with that --models.",
            )
        return model

    def predict(
        self, model: EtaModel, orders: Sequence[Order | InvalidInput], now_s: float
    ) -> list[Estimate | ShunluError]:
        live = Live(self.events.activity, now_s, self.settings.max_order_age_s)
        try:
            return map_valid(orders, lambda valid: model.predict(valid, self._roads(), live))
        except InvalidInput as error:  # It is not the caller's input that is at fault.
            raise Unavailable(error.reason, str(error)) from error

    def catch_up(self, now_s: float) -> None:
        self.events.catch_up(now_s)

    def maintain(self, now_s: float) -> None:
        self.events.activity.forget(now_s)

    def warm_up(self, now_s: float) -> None:
        if model := self._models().find(KIND, EtaModel):
            self.predict(model, [Order("", "", now_s)], now_s)
