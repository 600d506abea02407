"""An hour of Manhattan through examples/backend.py, on two workers and then on two replicas.

Demand is the real taxi rides from 8:00 to 9:00. Every third long one is a driver, and the rest are
riders. Driving, GPS noise and cancellations are simulated, and the servers' clocks step with them.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from benchmarks.harness import FORMAT, OWN_CONNECTION, served, stepped_clock
from benchmarks.matching.ride_hour_car import Car
from benchmarks.workload import CACHE, Workload, data_folder
from examples.backend import Backend
from shunlu.rpc.services.converters import seconds
from shunlu.simulator import trace_driving
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.safety_watch_pb2 import Alert
from tests.store.valkey import running_valkey

STEP_S, SEARCH_EVERY_S, POSTED_AHEAD_S = 5, 60, 120
# These are the probabilities in each step, for a waiting rider and for a trip.
RIDER_CANCELS, DRIVER_CANCELS = 0.002, 0.0001
# A connection stays with one worker, so it takes several to reach both.
CONNECTIONS = 16
OPEN = ""


class City:
    """Simulates the backend, with a ledger of where each order is by the replies alone."""

    def __init__(self, workload: Workload, backends: list[Backend], seed: int) -> None:
        self._roads, self._backends = workload.roads, backends
        self._random = np.random.default_rng(seed)
        self._driver = trace_driving.Car(workload.roads, self._random)
        self._cars: dict[str, Car] = {}
        self._orders: dict[str, pb.Order] = {}
        self._ledger: dict[str, str] = {}
        self.counts = Counter[str]()
        self.broken = defaultdict[str, set[str]](set)
        self.shifts_s: list[float] = []

    @property
    def is_empty(self) -> bool:
        return not self._cars

    def post(self, item: pb.Order | pb.Trip) -> None:
        if isinstance(item, pb.Order):
            result = self._any().post_order(item)
            self._orders[item.order_id], self._ledger[item.order_id] = item, OPEN
        else:
            result = self._any().post_trip(item)
            self._cars[item.trip_id] = Car(item, self._roads, self._driver, self._random)
        assert result.outcome == result.OUTCOME_APPLIED, result
        self.counts[f"{type(item).__name__.lower()}s"] += 1

    def step(self, now_s: int, pool: ThreadPoolExecutor) -> None:
        for car in list(self._cars.values()):
            self._serve_stops(car, now_s)
            self._end_or_cancel(car, now_s)
        moving = [car for car in self._cars.values() if car.path.start_s <= now_s]
        for result in self._any().drive(car.fix(now_s) for car in moving):
            assert (result.reason, result.watch_fallbacks) == ("", []), result
            self._note(result.trip_id, result.obstacles)
            self.counts.update(["fixes", *(Alert.Kind.Name(x.kind) for x in result.new_alerts)])
        self._book(now_s, pool)

    def audit(self, now_s: int) -> None:
        backend = self._any().matching
        found = defaultdict[str, list[str]](list)
        for kind, request in (("Orders", pb.ListOrdersRequest), ("Trips", pb.ListTripsRequest)):
            token = None
            while token != "":
                page = getattr(backend, f"List{kind}")(request(page_size=1000, page_token=token))
                token = page.next_page_token
                for order in getattr(page, "orders", ()):
                    found[order.order_id].append(OPEN)
                for trip in getattr(page, "trips", ()):
                    for order in trip.booked:
                        found[order.order_id].append(trip.trip_id)
        expected = {
            id: [state]
            for id, state in self._ledger.items()
            if state or seconds(self._orders[id].pickup_window.latest, "latest") >= now_s
        }
        self.counts["audits"] += 1
        self.counts["orders in two states"] += sum(len(each) > 1 for each in found.values())
        self.counts["orders not where the replies put them"] += sum(
            found.get(id) != expected.get(id) for id in {*found, *expected}
        )

    def _any(self) -> Backend:
        return self._backends[self._random.integers(len(self._backends))]

    def _note(self, trip_id: str, obstacles: list[pb.Obstacle]) -> None:
        for obstacle in obstacles:
            self.broken[obstacle.reason].add(trip_id)

    def _serve_stops(self, car: Car, now_s: int) -> None:
        while car.due and car.due[0][0] <= now_s:
            done_s, stop = car.due.pop(0)
            done = Timestamp(seconds=int(done_s))
            reply = self._any().serve(car.trip.trip_id, stop, done)
            assert reply.completed, reply.obstacles
            self._note(car.trip.trip_id, reply.obstacles)
            car.trip = reply.plan.trip
            if stop.kind == pb.Stop.KIND_DROPOFF:
                del self._ledger[stop.order_id]
                self.counts["drop-offs"] += 1

    def _end_or_cancel(self, car: Car, now_s: int) -> None:
        id, random = car.trip.trip_id, self._random.random
        waiting = [x.order_id for x in car.trip.booked if not x.HasField("picked_up_time")]
        has_given_up = (
            not car.trip.booked and seconds(car.trip.departure_window.latest, "latest") <= now_s
        )
        if car.path.end_s <= now_s or (has_given_up and car.path.start_s > now_s):
            assert not self._any().arrive(car.trip).reason
            del self._cars[id]
        elif random() < DRIVER_CANCELS:
            ended = self._any().cancel_trip(id)
            for order in car.trip.booked:
                self._release(order.order_id, order.order_id in ended.reopened_order_ids)
            del self._cars[id]
            self.counts["cancelled trips"] += 1
        elif waiting and random() < RIDER_CANCELS * len(waiting):
            reply = self._any().cancel_booking(car.trip, waiting[0], reopen=random() < 0.5)
            assert reply.cancelled, reply.obstacles
            self._note(id, reply.obstacles)
            self._release(waiting[0], reply.reopened)
            car.follow(reply.plan, now_s)
            self.counts["cancelled bookings"] += 1

    def _release(self, order_id: str, is_reopened: bool) -> None:
        del self._ledger[order_id]
        if is_reopened:
            self._ledger[order_id] = OPEN
            self._orders[order_id].version += 1

    def _book(self, now_s: int, pool: ThreadPoolExecutor) -> None:
        """Drivers see their lists, and then all take their first rider at once."""
        bookings = []
        for id in self._cars:
            if self._random.random() < STEP_S / SEARCH_EVERY_S:
                found = self._any().list_riders(id, Timestamp(seconds=now_s))
                self._note(id, found.trip_obstacles)
                if found.matches:
                    match = found.matches[0]
                    version = self._orders[match.order_id].version
                    bookings.append((self._any(), match, version, found.request_id))
        replies = pool.map(lambda request: Backend.book(*request), bookings)
        for (_, match, _, _), reply in zip(bookings, replies, strict=True):
            id, order = match.trip_id, self._orders[match.order_id]
            if not reply.booked:
                self.counts[f"refused as {reply.obstacles[0].reason}"] += 1
                continue
            self.counts["bookings"] += 1
            self.counts["bookings under way"] += reply.plan.trip.HasField("progress")
            self.counts["orders in two states"] += self._ledger[order.order_id] != OPEN
            self._ledger[order.order_id] = id
            self._cars[id].follow(reply.plan, now_s)
            promised = {
                x.order_id: seconds(x.promised_pickup_time, "promised_pickup_time")
                for x in reply.plan.trip.booked
            }
            pickups = (x for x in reply.plan.trip.stops if x.kind == pb.Stop.KIND_PICKUP)
            self.shifts_s += [
                abs(seconds(x.planned_time, "planned_time") - promised[x.order_id]) for x in pickups
            ]


@contextmanager
def deployed(
    kind: str, roads: Path, folder: Path, clock: dict[str, str]
) -> Iterator[list[Backend]]:
    with ExitStack() as stack:
        if kind == "workers":
            flags = [("--workers", 2)]
        else:
            flags = [("--store", stack.enter_context(running_valkey(folder / "store")).url)] * 2
        servers = [stack.enter_context(served("--roads", roads, *each, **clock)) for each in flags]
        addresses = [each.launched.address for each in servers] * (CONNECTIONS // len(servers))
        yield [
            Backend(stack.enter_context(grpc.insecure_channel(x, OWN_CONNECTION)))
            for x in addresses
        ]


def replay(workload: Workload, kind: str, seed: int) -> City:
    orders, trips = workload.real_hour(8)
    items = [(x.window.earliest_s, FORMAT.order(x)) for x in orders]
    items += [(x.window.earliest_s, FORMAT.trip(x)) for x in trips]
    items.sort(key=lambda each: -each[0])
    start_s = int(items[-1][0]) - POSTED_AHEAD_S
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, ThreadPoolExecutor(4) as pool:
        clock, variables = stepped_clock(Path(folder), start_s)
        with deployed(kind, workload.folder, Path(folder), variables) as backends:
            city = City(workload, backends, seed)
            for now_s in count(start_s, STEP_S):
                clock[0] = now_s
                while items and items[-1][0] <= now_s + POSTED_AHEAD_S:
                    city.post(items.pop()[1])
                city.step(now_s, pool)
                if (now_s - start_s) % 60 == 0:
                    city.audit(now_s)
                if not items and city.is_empty:
                    break
    return city


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    # The limits were tuned on seeds below 100.
    for seed, kind in enumerate(("workers", "replicas"), 100):
        city = replay(workload, kind, seed)
        print(f"Two {kind}, simulated:")
        for name, number in city.counts.items():
            print(f"  {name}: {number:,}")
        print(f"  trips with a limit reported broken: {len(set().union(*city.broken.values()))}")
        for reason, ids in city.broken.items():
            print(f"    {reason}: {len(ids)}")
        print(f"  largest shift of a promised pickup: {max(city.shifts_s):.0f} s")
