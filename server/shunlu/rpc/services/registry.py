"""Lists every gRPC service, with its methods and the views that they read."""

from types import ModuleType

from shunlu.app import App
from shunlu.rpc.runtime.dispatch import Methods, Service
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.admin import AdminService
from shunlu.rpc.services.coupons import CouponCalls
from shunlu.rpc.services.eta.service import EtaService
from shunlu.rpc.services.events import EventService
from shunlu.rpc.services.experiments import ExperimentService
from shunlu.rpc.services.matching.assign import AssignCalls
from shunlu.rpc.services.matching.rides import RideCalls
from shunlu.rpc.services.matching.service import MatchingService
from shunlu.rpc.services.models import ModelService
from shunlu.rpc.services.roads import RoadsService
from shunlu.rpc.services.safety.chat import ChatReading
from shunlu.rpc.services.safety.risk import RiskCalls
from shunlu.rpc.services.safety.watch import WatchCalls
from shunlu.rpc.services.subsidies import SubsidyCalls
from shunlu.rpc.services.traffic import TrafficCalls
from shunlu.rpc.services.travel.service import TravelService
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


def all_services(app: App, metrics: Metrics, executors: Executors) -> list[Service]:
    matching = {
        **MatchingService(app).methods(executors),
        **RideCalls(app).methods(executors),
        **AssignCalls(app).methods(executors),
    }
    incentives: Methods = {
        **CouponCalls(app, metrics).methods(executors),
        **SubsidyCalls(app, metrics).methods(executors),
    }
    chat = ChatReading(app.assessor, executors.chat)
    safety = {
        **RiskCalls(app, metrics, chat).methods(executors),
        **WatchCalls(app, metrics, chat).methods(executors),
    }
    roads = {
        **RoadsService(app).methods(executors),
        **TrafficCalls(app, metrics).methods(executors),
    }
    views = app.views
    by_file: dict[ModuleType, tuple[Methods, Views | None]] = {
        matching_pb2: (matching, views["matching"]),
        roads_pb2: (roads, None),
        events_pb2: (EventService(app).methods(executors), None),
        admin_pb2: (AdminService(app, metrics).methods(executors), views["matching"]),
        models_pb2: (ModelService(app).methods(executors), None),
        experiments_pb2: (ExperimentService(app).methods(executors), views["experiments"]),
        incentives_pb2: (incentives, views["incentives"]),
        safety_pb2: (safety, views["safety"]),
        eta_pb2: (EtaService(app, metrics).methods(executors), views["eta"]),
        travel_pb2: (TravelService(app, metrics).methods(executors), views["travel"]),
    }
    return [
        Service(descriptor, methods, service_views)
        for file, (methods, service_views) in by_file.items()
        for descriptor in file.DESCRIPTOR.services_by_name.values()
    ]
