"""PredictDeliveries against an empty call, with real-time features that hold events."""

import tempfile
import time
from pathlib import Path

import grpc
import numpy as np

from benchmarks.eta.eta_data import NAIROBI, print_table, sendy
from benchmarks.harness import empty_call, served, timed_ms
from benchmarks.workload import CACHE, data_folder
from shunlu.eta.model import KIND
from shunlu.eta.orders import RANGES, TEXT_FIELDS
from shunlu.eta.replay import events_of
from shunlu.eta.training.examples import EtaSource
from shunlu.eta.training.learners import usable_learners
from shunlu.eta.training.pipeline import train
from shunlu.model_kinds import model_registry
from shunlu.simulator.deliveries import ZONE, simulate_deliveries
from shunlu.v1 import eta_pb2 as pb
from shunlu.v1.eta_pb2_grpc import EtaServiceStub

CALLS = {1: 3000, 100: 500}
TARGETS = {1: "≤ 2×", 100: "≤ 8×"}


def place(keys):
    return keys and {"lat": keys.lat, "lng": keys.lng}


def message(order):
    """The message has no placed_at, so the server takes the present."""
    numbers = {name: getattr(order, name) for name in (*RANGES, "has_lift")}
    whole = {"floor": int, "has_lift": bool}
    return pb.Delivery(
        order_id=order.id,
        merchant_id=order.merchant_id,
        pickup=place(order.pickup),
        dropoff=place(order.dropoff),
        couriers=[
            pb.CandidateCourier(
                distance_m=c.distance_m, orders_in_hand=c.orders_in_hand, familiarity=c.familiarity
            )
            for c in order.couriers
        ],
        **{name: getattr(order, name) for name in TEXT_FIELDS},
        **{name: whole.get(name, float)(n) for name, n in numbers.items() if not np.isnan(n)},
    )


def last_hours(source):
    """Returns the events of the source's last busy hours, moved up to the present."""
    then_s = source.deliveries[-40].order.placed_s
    request, shift_s = pb.RecordDeliveryEventsRequest(), time.time() - then_s
    for event in (*events_of(source.deliveries), *source.duty):
        if then_s - 7200 < event.time_s < then_s:
            request.events.add(
                kind=f"KIND_{event.kind.upper()}",
                time={"seconds": int(event.time_s + shift_s)},
                order_id=event.order_id,
                courier_id=event.courier_id,
                merchant_id=event.merchant_id,
                city_id=event.city_id,
                place=place(event.place),
            )
    return request


def promote(source, models):
    has_couriers = any(each.order.couriers for each in source.deliveries)
    version = train(source, usable_learners((), has_couriers)[0]).version
    registry = model_registry(models)
    registry.promote(KIND, registry.repository.add(KIND, version.artifact))


def simulated_source():
    town = simulate_deliveries(14, 600, seed=1)
    return EtaSource(town.deliveries, ZONE, town.duty)


def measure(title, source, orders, models):
    messages = [message(order) for order in orders]
    with (
        served("--no-map", "--models", models) as server,
        grpc.insecure_channel(server.launched.address) as channel,
        empty_call() as empty,
    ):
        stub = EtaServiceStub(channel)
        stub.RecordDeliveryEvents(last_hours(source))
        for size, calls in CALLS.items():
            ours_ms, empty_ms = [], []
            for at in np.random.default_rng(0).integers(len(messages) - size, size=calls):
                request = pb.PredictDeliveriesRequest(orders=messages[at : at + size])
                empty_ms.append(timed_ms(empty)[0])
                call_ms, reply = timed_ms(stub.PredictDeliveries, request)
                ours_ms.append(call_ms)
            assert all(e.total_s and "NO_REAL_TIME" not in e.fallbacks for e in reply.estimates)
            p50, floor = np.median(ours_ms), np.median(empty_ms)
            figures = f"{p50:.2f}", f"{np.percentile(ours_ms, 99):.2f}", f"{floor:.2f}"
            yield [title, str(size), *figures, f"{p50 / floor:.2f}×", TARGETS[size]]


if __name__ == "__main__":
    data, simulated, rows = data_folder(__doc__), simulated_source(), []
    CACHE.mkdir(parents=True, exist_ok=True)
    for title, source, asked in (
        ("Sendy", EtaSource(sendy(data, "train"), NAIROBI), sendy(data, "test")),
        ("simulated: 5 stages, up to 20 couriers an order", simulated, simulated.deliveries),
    ):
        with tempfile.TemporaryDirectory(dir=CACHE) as models:
            promote(source, Path(models))
            rows += measure(title, source, [each.order for each in asked], models)
    header = ["model", "orders", "p50, ms", "p99, ms", "empty call, ms", "p50 ratio", "target"]
    print_table(header, rows)
