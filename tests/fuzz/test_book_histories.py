"""Random simultaneous writes, with retries and kills, must be linearizable against the model."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, count
from random import Random

import grpc
import pytest

from tests.fuzz.book_client import WIDE_SETTINGS, Client
from tests.fuzz.book_model import Call, Contents, Model, Order, Rider, Trip, explanations
from tests.fuzz.damage import SCALE, SEED
from tests.fuzz.deployments import Replicas, Workers, deployed

ROUNDS, ROUNDS_A_KILL = round(300 * SCALE), 100
MOST_AT_ONCE, BURST_IDS = 4, 90
TRIP_IDS, ORDER_IDS = ("t0", "t1", "t2"), ("o0", "o1", "o2", "o3", "o4")
WEIGHTS = {
    "upsert_order": 5,
    "upsert_trip": 4,
    "book": 6,
    "complete_stop": 5,
    "cancel_booking": 2,
    "report_progress": 3,
    "remove_order": 1,
    "remove_trip": 1,
    "cancel_trip": 1,
}


class Writers:
    """Simulates backends that know the state before the round, or an older one."""

    def __init__(self, random):
        self._random, self._sent = random, []
        self._times_s = count(1)

    def next_call(self, model):
        if self._sent and self._random.random() < 0.2:
            return self._random.choice(self._sent[-30:])
        (name,) = self._random.choices(list(WEIGHTS), WEIGHTS.values())
        self._sent.append(Call(name, self._arguments(name, model)))
        return self._sent[-1]

    def _arguments(self, name, model):
        choice = self._random.choice
        trip_id, order_id = choice(TRIP_IDS), choice(ORDER_IDS)
        trip = model.trips.get(trip_id, Trip(0))
        if trip.riders and name in ("cancel_booking", "complete_stop"):
            order_id = choice([*trip.riders] * 4 + [order_id])
        order = model.orders.get(order_id, Order(0))
        next_of_trip, next_of_order = (
            each.version + choice((0, 1, 1, 1)) for each in (trip, order)
        )
        if_trip, if_order = (choice((None, each.version)) for each in (trip, order))
        content, flag = choice((1, 2)), choice((True, False))
        riders = choice(((), (), ((order_id, Rider(order.version, content)),)))
        return {
            "upsert_order": (order_id, next_of_order, content),
            "upsert_trip": (trip_id, next_of_trip, content, riders),
            "remove_order": (order_id, choice((None, next_of_order))),
            "remove_trip": (trip_id, choice((None, next_of_trip))),
            "book": (trip_id, order_id, if_trip, if_order),
            "cancel_booking": (trip_id, order_id, if_trip, flag),
            "cancel_trip": (trip_id, if_trip),
            "complete_stop": (trip_id, order_id, if_trip, flag, next(self._times_s)),
            "report_progress": (trip_id, next(self._times_s)),
        }[name]


def checked_contents(clients):
    contents = clients[0].contents()
    states = Counter([*contents.orders, *(id for x in contents.trips.values() for id in x[2])])
    assert max(states.values(), default=1) == 1, f"an order is in two states: {contents}"
    matches = [client.matches() for client in clients]
    assert matches[0] == matches[1], "the processes list different matches"
    listed = [set(each) for each in matches[0]]
    assert listed == [set(contents.orders), set(contents.trips)], "the matches are not the book"
    return contents


@contextmanager
def searching(pool, clients):
    """Keeps each of these processes catching up while another writes."""
    is_over = threading.Event()

    def search():
        while not is_over.is_set():
            for client in clients:
                with suppress(grpc.RpcError):
                    client.matches()

    searches = pool.submit(search)
    try:
        yield
    finally:
        is_over.set()
        searches.result()


def run_round(deployment, pool, calls, random, victim):
    """Returns each call's answer, or None."""
    clients = [Client(each) for each in deployment.backends]
    with searching(pool, clients):
        sent = [pool.submit(random.choice(clients).make, call) for call in calls]
        if victim is not None:
            time.sleep(random.uniform(0, 0.003))
            deployment.kill(victim)
        answers = [each.result() for each in sent]
    if victim is not None:
        deployment.recover(victim)
    return answers


def run_burst(deployment, pool, name):
    """One process takes a stream of writes to new ids, which commute, and the other searches."""
    writer, reader = clients = [Client(each) for each in deployment.backends]
    ids, before = [f"{name}-{n}" for n in range(BURST_IDS)], writer.contents()
    upserts = [
        (Call("upsert_order", (id, 1, 1)), Call("upsert_trip", (id, 1, 1, ()))) for id in ids
    ]
    removals = [(Call("remove_order", (id, 2)), Call("remove_trip", (id, 2))) for id in ids]
    for calls, extra_ids in ((upserts, ids), (removals, ())):
        with searching(pool, [reader]):
            assert set(pool.map(writer.make, chain(*calls))) == {"OK"}
        for found, known in zip(checked_contents(clients), before, strict=True):
            assert found.keys() == {*known, *extra_ids}


@pytest.mark.parametrize("kind", [Workers, Replicas])
def test_two_processes_behave_as_one_book(kind, tmp_path):
    writers, random = Writers(Random(f"{SEED}/calls")), Random(f"{SEED}/timing")
    models, retries, seen = [Model()], [], set()
    with (
        deployed(kind, tmp_path, WIDE_SETTINGS) as deployment,
        ThreadPoolExecutor(MOST_AT_ONCE + 1) as pool,
    ):
        for number in range(1, ROUNDS + 1):
            kills, since_kill = divmod(number + 1, ROUNDS_A_KILL)
            victim = None if since_kill else kills % kind.VICTIMS
            size = random.randint(1, MOST_AT_ONCE) if since_kill else MOST_AT_ONCE
            calls = retries or [writers.next_call(models[0]) for _ in range(size)]
            answers = run_round(deployment, pool, calls, random, victim)
            answered = [each for each in zip(calls, answers, strict=True) if each[1]]
            retries = [call for call, answer in zip(calls, answers, strict=True) if not answer]
            try:
                contents = checked_contents([Client(each) for each in deployment.backends])
                after = explanations(models, answered, retries, contents)
                assert after, f"no order of the calls explains {contents}"
            except AssertionError as error:
                error.add_note(f"From {models}\nwith {answered}\nand unanswered {retries}")
                error.add_note(f"In round {number} of FUZZ_SEED={SEED} FUZZ_SCALE={SCALE:g}")
                raise
            models = after
            if not since_kill:
                run_burst(deployment, pool, number)
            seen |= {(call.name, answer) for call, answer in answered}
    assert seen >= {(name, "OK") for name in WEIGHTS} | {("upsert_order", "ORDER_BOOKED")}


def test_the_model_explains_a_race_but_not_two_winners_or_a_lost_write():
    before = Model({"o": Order(1, 1)}, {"a": Trip(1, 1), "b": Trip(1, 1)})
    into_a, into_b = (Call("book", (id, "o", None, None)) for id in "ab")
    empty, full = (1, 1, {}, None), (2, 1, {"o": Rider(1, 1)}, None)
    b_won = Contents({}, {"a": empty, "b": full})

    assert explanations([before], [(into_a, "ORDER_TAKEN"), (into_b, "OK")], [], b_won)
    assert explanations([before], [], [into_a, into_b], b_won)
    assert not explanations([before], [(into_a, "OK"), (into_b, "OK")], [], b_won)
    assert not explanations([before], [(into_b, "OK")], [], before.contents())
