from collections.abc import Sequence

from shunlu.app import App
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import encode_line
from shunlu.limits import check_at_most
from shunlu.roads.drives import Router, Waypoint
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.services.converters import parse_place, seconds
from shunlu.rpc.services.table_rows import encoded_rows
from shunlu.v1 import common_pb2
from shunlu.v1 import roads_pb2 as pb

MAX_ROUTE_PLACES = 100
MAX_TABLE_SIDE = 1000
MAX_TABLE_PAIRS = 40_000


class RoadsService:
    def __init__(self, app: App) -> None:
        self._app = app
        self._settings = app.settings.matching
        self._datum = app.settings.datum

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "Route": Method(self.route, executors.lookups),
            "Table": Method(self.table, executors.lookups),
        }

    def route(self, request: pb.RouteRequest, call: Call) -> pb.RouteResponse:
        router = self._router(request, call)
        check_at_most(len(request.places), MAX_ROUTE_PLACES, "places", "places")
        if len(request.places) < 2:
            raise InvalidInput("MISSING_PLACE", "needs two places or more.", "places")
        roads, points, costs = router.drive(
            [self._snap(router, place, f"places[{i}]") for i, place in enumerate(request.places)]
        )
        line = roads.line(points, self._settings.route_tolerance_m)
        legs, elapsed_s = [], 0.0
        for cost in costs:
            leg_s = roads.drive_s(
                router.departure_s + elapsed_s, cost.duration_s, cost.measured_share
            )
            legs.append(pb.Leg(duration_s=leg_s, distance_m=cost.distance_m))
            elapsed_s += leg_s
        return pb.RouteResponse(
            duration_s=elapsed_s,
            distance_m=sum(cost.distance_m for cost in costs),
            route_polyline6=encode_line(line, self._datum),
            legs=legs,
        )

    def table(self, request: pb.TableRequest, call: Call) -> pb.TableResponse:
        router = self._router(request, call)
        pairs = len(request.origins) * len(request.destinations)
        check_at_most(pairs, MAX_TABLE_PAIRS, "pairs", "origins")
        table = router.table(
            self._snap_each(router, request.origins, "origins"),
            self._snap_each(router, request.destinations, "destinations"),
        )
        places = *table.origins, *table.destinations
        errors = [each for each in places if isinstance(each, InvalidInput)]
        call.rejections += [error.reason for error in errors]
        reply = pb.TableResponse(messages=map(str, errors))
        for row in encoded_rows(table, router.departure_s):
            reply.rows.add().MergeFromString(row)
        return reply

    def _router(self, request: pb.RouteRequest | pb.TableRequest, call: Call) -> Router:
        selector, departure_s = self._app.book.weight_selector, call.now_s
        if request.HasField("departure_time"):
            departure_s = seconds(request.departure_time, "departure_time")
        return Router(selector, self._settings.snap_radius_m, departure_s, call.now_s)

    def _snap(self, router: Router, place: common_pb2.Place, field: str) -> Waypoint:
        at = parse_place(place, self._datum, field)
        return router.selector.roads.snap(at, field, router.snap_radius_m), field

    def _snap_each(
        self, router: Router, places: Sequence[common_pb2.Place], field: str
    ) -> list[Waypoint | InvalidInput]:
        check_at_most(len(places), MAX_TABLE_SIDE, "places", field)
        return [
            attempt(self._snap, router, place, f"{field}[{i}]") for i, place in enumerate(places)
        ]
