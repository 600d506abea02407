"""Every service, with what answers each of its methods."""

from types import ModuleType

from shunlu.app import App
from shunlu.rpc.admin_service import AdminService
from shunlu.rpc.coupon_calls import CouponCalls
from shunlu.rpc.dispatch import Methods, Service
from shunlu.rpc.eta_service import EtaService
from shunlu.rpc.event_service import EventService
from shunlu.rpc.experiment_service import ExperimentService
from shunlu.rpc.lanes import Lanes
from shunlu.rpc.matching_service import MatchingService
from shunlu.rpc.metrics import Metrics
from shunlu.rpc.model_service import ModelService
from shunlu.rpc.ride_calls import RideCalls
from shunlu.rpc.risk_calls import RiskCalls
from shunlu.rpc.roads_service import RoadsService
from shunlu.rpc.subsidy_calls import SubsidyCalls
from shunlu.rpc.travel_service import TravelService
from shunlu.rpc.watch_calls import WatchCalls
from shunlu.store.freshness import Views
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


def all_services(app: App, metrics: Metrics, lanes: Lanes) -> list[Service]:
    matching = {**MatchingService(app).methods(lanes), **RideCalls(app).methods(lanes)}
    incentives = {**CouponCalls(app).methods(lanes), **SubsidyCalls(app, metrics).methods(lanes)}
    safety = {**RiskCalls(app, metrics).methods(lanes), **WatchCalls(app, metrics).methods(lanes)}
    views = app.views
    by_file: dict[ModuleType, tuple[Methods, Views | None]] = {
        matching_pb2: (matching, views["matching"]),
        roads_pb2: (RoadsService(app).methods(lanes), None),
        events_pb2: (EventService(app).methods(lanes), None),
        admin_pb2: (AdminService(app, metrics).methods(lanes), views["matching"]),
        models_pb2: (ModelService(app).methods(lanes), None),
        experiments_pb2: (ExperimentService(app).methods(lanes), views["experiments"]),
        incentives_pb2: (incentives, views["incentives"]),
        safety_pb2: (safety, views["safety"]),
        eta_pb2: (EtaService(app, metrics).methods(lanes), views["eta"]),
        travel_pb2: (TravelService(app, metrics).methods(lanes), views["travel"]),
    }
    return [
        Service(descriptor, *parts)
        for file, parts in by_file.items()
        for descriptor in file.DESCRIPTOR.services_by_name.values()
    ]
