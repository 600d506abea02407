import logging
from importlib.metadata import version

from shunlu.app import App
from shunlu.errors import InvalidInput, Unsupported
from shunlu.matching.items import Order, Trip
from shunlu.model_kinds import untrained
from shunlu.rpc.runtime.auth import Role
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.converters import stamp
from shunlu.v1 import admin_pb2 as pb

log = logging.getLogger(__name__)


class AdminService:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._version = version("shunlu")

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "GetStatus": Method(self.get_status, executors.admin, Role.ADMIN),
            "ReloadRoads": Method(self.reload_roads, executors.admin, Role.ADMIN),
        }

    def get_status(self, request: pb.GetStatusRequest, call: Call) -> pb.GetStatusResponse:
        rankers = self._app.rankers.usual()
        return pb.GetStatusResponse(
            version=self._version,
            start_time=stamp(self._app.started_s),
            book=self._book_status(),
            rankers={scene: ranker.name for scene, ranker in rankers.items()},
            fallbacks={
                **self._app.models().failures,
                **{scene: ranker.fallback for scene, ranker in rankers.items() if ranker.fallback},
            },
            untrained=untrained(self._app.models()),
            calls=self._metrics.totals("calls", "method", "code"),
            rejections=self._metrics.totals("rejections", "reason"),
            conflicts=(
                pb.OrderConflict(order_id=each.order_id, trip_ids=each.trip_ids, open=each.is_open)
                for each in self._app.book.view.conflicts(call.now_s)
            ),
            traffic=pb.TrafficStatus(**self._app.traffic_counts()._asdict()),
            timezone="" if self._app.settings.no_map else self._app.roads.zone.key,
        )

    def reload_roads(self, request: pb.ReloadRoadsRequest, call: Call) -> pb.ReloadRoadsResponse:
        try:
            self._app.reload_roads(call.now_s, force=request.force)
        except InvalidInput as error:
            log.error("roads not reloaded", extra={"why": str(error)})
            raise Unsupported(error.reason, f"{error} The old map still serves.") from error
        status = self._book_status()
        log.info("roads reloaded", extra={"roads": status.roads})
        return pb.ReloadRoadsResponse(book=status)

    def _book_status(self) -> pb.BookStatus:
        book = self._app.book
        return pb.BookStatus(
            roads="" if self._app.settings.no_map else self._app.roads.description,
            open_orders=book.open_count(Order.KIND),
            open_trips=book.open_count(Trip.KIND),
            unplaced_orders=book.off_map_count(Order.KIND),
            unplaced_trips=book.off_map_count(Trip.KIND),
        )
