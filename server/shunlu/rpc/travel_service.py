from shunlu.app import App
from shunlu.rpc.dispatch import Method
from shunlu.rpc.lanes import Lanes
from shunlu.rpc.metrics import Metrics


class TravelService:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._app = app

    def methods(self, lanes: Lanes) -> dict[str, Method]:
        return {}
