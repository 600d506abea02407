"""Recommend over 100,000 simulated items, ranking 100, for users with 200 actions."""

import subprocess
import sys
import time
from itertools import groupby

import grpc
import numpy as np

from benchmarks.harness import empty_call, served, timed_ms
from benchmarks.workload import CACHE, data_folder
from shunlu.models.folder import open_model
from shunlu.rpc.services.converters import stamp
from shunlu.simulator.travel import TravelShop
from shunlu.tables import ReadOptions, write_table
from shunlu.travel.actions import Action
from shunlu.travel.model import load_model
from shunlu.travel.recall import Recall, RecommendQuery
from shunlu.travel.training.indexing import recall_of
from shunlu.travel.training.log import read_log
from shunlu.travel.traveller import Traveller
from shunlu.v1 import travel_pb2 as pb
from shunlu.v1.travel_pb2_grpc import TravelServiceStub

ITEMS, TRAINED_USERS, USERS, HISTORY, CALLS = 100_000, 1500, 200, 200, 3000
HOME = CACHE / "travel" / "served"


def trained_shop(now_s: float) -> TravelShop:
    shop = TravelShop(ITEMS)
    if not (HOME / "models").exists():
        write_table(HOME / "items.csv", shop.items)
        write_table(HOME / "actions.csv", shop.actions(TRAINED_USERS, 90, now_s))
        # Promoting by hand skips the gate, which would train a second time.
        for words in ("travel train actions.csv --items items.csv", "models promote travel/1"):
            command = [sys.executable, "-m", "shunlu", *words.split(), "--models", "models"]
            subprocess.run(command, cwd=HOME, check=True, stdout=sys.stderr)
    return shop


def histories(shop: TravelShop, now_s: float) -> dict[str, list[Action]]:
    """Returns each user's last 200 kept actions, from a log that training has not seen."""
    write_table(HOME / "later.csv", shop.actions(USERS, 500, now_s))
    entries = sorted(
        read_log(HOME / "later.csv", None, ReadOptions("UTC")).entries, key=lambda e: e[0]
    )
    found = {}
    for user_id, own in groupby(entries, lambda entry: entry[0]):
        traveller = Traveller()
        for _, action in own:
            traveller.add(action)
        found[user_id] = traveller.actions[-HISTORY:]
    return {user_id: actions for user_id, actions in found.items() if len(actions) == HISTORY}


def message(user_id: str, action: Action) -> pb.TravelAction:
    return pb.TravelAction(
        user_id=user_id,
        kind=action.kind,
        time=stamp(action.time_s),
        item_id=action.item_id,
        destination=action.destination,
        start_time=stamp(action.start_s),
        end_time=stamp(action.end_s),
    )


def index_recall(recall: Recall, by_user: dict[str, list[Action]], now_s: float) -> float:
    contexts = (
        recall.context(Traveller(actions=each), RecommendQuery(), now_s)
        for each in by_user.values()
    )
    return recall_of(
        recall.towers.index, np.concatenate([recall.user_embedding(o) for o in contexts])
    )


if __name__ == "__main__":
    data_folder(__doc__)
    now_s = time.time()
    by_user = histories(trained_shop(now_s), now_s)
    users, ours_ms, empty_ms = list(by_user), [], []
    with (
        served("--no-map", "--models", HOME / "models") as server,
        grpc.insecure_channel(server.launched.address) as channel,
        empty_call() as empty,
    ):
        stub = TravelServiceStub(channel)
        for user_id, actions in by_user.items():
            stub.RecordActions(
                pb.RecordActionsRequest(actions=[message(user_id, a) for a in actions])
            )
        for number in range(CALLS):
            empty_ms.append(timed_ms(empty)[0])
            request = pb.RecommendRequest(user_id=users[number % len(users)])
            call_ms, reply = timed_ms(stub.Recommend, request)
            assert len(reply.items) == 10
            ours_ms.append(call_ms)

    model = load_model(open_model(HOME / "models" / "travel" / "1", "travel"))
    print(f"| simulated, {len(users)} users, ranked by the {model.parameters.ranker} | figure | |")
    print("|---|---|---|")
    for q in (50, 99):
        ours, floor = np.percentile(ours_ms, q), np.percentile(empty_ms, q)
        figure = f"{ours:.2f} ms; an empty call {floor:.2f} ms: {ours / floor:.1f}×"
        print(f"| p{q} | {figure} | {'target ≤ 10×' if q == 50 else ''} |")
    index = model.recall.towers.index
    print(
        f"| the index finds, of the top 100 | {index_recall(model.recall, by_user, now_s):.1%}, "
        f"reading {index.probes} of {len(index.centroids)} inverted lists | target ≥ 95% |"
    )
