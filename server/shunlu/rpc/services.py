"""Every service, with what answers each of its methods."""

from google.protobuf.descriptor import ServiceDescriptor

from shunlu.app import App
from shunlu.rpc.admin_service import AdminService
from shunlu.rpc.coupon_calls import CouponCalls
from shunlu.rpc.dispatch import Method
from shunlu.rpc.eta_service import EtaService
from shunlu.rpc.event_service import EventService
from shunlu.rpc.experiment_service import ExperimentService
from shunlu.rpc.lanes import Lanes
from shunlu.rpc.matching_service import MatchingService
from shunlu.rpc.metrics import Metrics
from shunlu.rpc.model_service import ModelService
from shunlu.rpc.risk_calls import RiskCalls
from shunlu.rpc.roads_service import RoadsService
from shunlu.rpc.subsidy_calls import SubsidyCalls
from shunlu.rpc.travel_service import TravelService
from shunlu.rpc.watch_calls import WatchCalls
from shunlu.v1 import (
    admin_pb2,
    eta_pb2,
    events_pb2,
    experiments_pb2,
    incentives_pb2,
    matching_pb2,
    models_pb2,
    roads_pb2,
    safety_pb2,
    travel_pb2,
)


def all_services(
    app: App, metrics: Metrics, lanes: Lanes
) -> dict[ServiceDescriptor, dict[str, Method]]:
    by_file = {
        matching_pb2: MatchingService(app).methods(lanes),
        roads_pb2: RoadsService(app).methods(lanes),
        events_pb2: EventService(app).methods(lanes),
        admin_pb2: AdminService(app, metrics).methods(lanes),
        models_pb2: ModelService(app).methods(lanes),
        experiments_pb2: ExperimentService(app).methods(lanes),
        incentives_pb2: CouponCalls(app).methods(lanes)
        | SubsidyCalls(app, metrics).methods(lanes),
        safety_pb2: RiskCalls(app, metrics).methods(lanes)
        | WatchCalls(app, metrics).methods(lanes),
        eta_pb2: EtaService(app, metrics).methods(lanes),
        travel_pb2: TravelService(app, metrics).methods(lanes),
    }
    return {
        service: methods
        for file, methods in by_file.items()
        for service in file.DESCRIPTOR.services_by_name.values()
    }
