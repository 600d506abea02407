"""The manual's own session: simulate, train, serve and call."""

import csv
import re
import time
from collections import Counter
from contextlib import chdir, redirect_stdout
from datetime import datetime
from io import StringIO
from pathlib import Path

import pytest

from shunlu.simulator.travel import CITIES
from shunlu.travel.actions import ActionKind, Purpose
from shunlu.travel.interests import PriceTier
from shunlu.travel.state import Stage, Whereabouts
from shunlu.travel.trips import Phase
from shunlu.v1 import experiments_pb2
from shunlu.v1 import travel_pb2 as pb
from shunlu.v1.experiments_pb2_grpc import ExperimentServiceStub
from shunlu.v1.travel_pb2_grpc import TravelServiceStub
from tests.cli.run import shunlu
from tests.rpc.backend import APPLIED, REJECTED, STALE, refusal, serving

PAGE = (Path(__file__).parents[4] / "docs/travel.md").read_text("utf-8")
BLOCKS = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S))
State = pb.GetUserStateResponse


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("travel")
    simulate, train, promote = (line.split()[1:] for line in BLOCKS["sh"].splitlines())
    with chdir(folder):
        assert not shunlu(*simulate, "--users", 150, "--items", 120, "--days", 100).error
        trained = shunlu(*train)
        assert not shunlu(*promote).error
    assert not trained.error, trained
    assert "click > micro > deciding > buy (HM³)" in trained.out
    return folder


@pytest.fixture(scope="module")
def backend(home):
    with serving("--no-map", "--models", "models", "--http-port", 0, cwd=home) as backend:
        yield backend


@pytest.fixture
def travel(backend):
    return TravelServiceStub(backend.channel)


def ago(days):
    return {"seconds": int(time.time() - days * 86400)}


def record(travel, user_id, *actions):
    sent = [{"user_id": user_id, "kind": "KIND_CLICK"} | action for action in actions]
    return travel.RecordActions(pb.RecordActionsRequest(actions=sent)).results


def recommended(travel, **request):
    return {item.item_id: item for item in travel.Recommend(pb.RecommendRequest(**request)).items}


def test_the_pages_examples(backend):
    with redirect_stdout(StringIO()) as out:
        exec(BLOCKS["python"].replace("localhost:50051", backend.server.address), {})
    assert out.getvalue() == BLOCKS["text"]


def test_the_pages_experiment_gives_an_arm_its_own_model(backend, travel, home):
    def experiment(*words):
        return shunlu("experiment", *words, "--address", backend.server.address).error

    def answers():
        replies = (travel.Recommend(pb.RecommendRequest(user_id=f"u{n}")) for n in range(12))
        return {(*reply.arms, reply.model, reply.fallback) for reply in replies}

    (home / "autumn.toml").write_text(BLOCKS["toml"])
    assert "travel/2" in experiment("start", home / "autumn.toml")
    with chdir(home):
        update = "travel catalogue shop/items.csv --model models/travel/1 --models models"
        assert not shunlu(*update.split()).error
    assert not experiment("start", home / "autumn.toml")
    assert answers() == {("autumn-model=old", "travel/1", ""), ("autumn-model=new", "travel/2", "")}
    assert not experiment("stop", "autumn-model")
    assert answers() == {("travel/1", "")}


def test_an_arm_can_set_a_whole_number(backend, travel):
    arms = [{"name": name, "settings": {"shortlist": 1, "towers_share": 1}} for name in "ab"]
    experiments = ExperimentServiceStub(backend.channel)
    short = {"name": "short", "scene": "travel", "arms": arms}
    experiments.StartExperiment(experiments_pb2.StartExperimentRequest(experiment=short))
    (item,) = recommended(travel, user_id="cyd", limit=1).values()
    experiments.StopExperiment(experiments_pb2.StopExperimentRequest(name="short"))
    assert pb.RecommendResponse.CHANNEL_TOWERS in item.channels


def test_the_state_is_there_at_once_and_gone_after_deletion(travel):
    home = {"lat": 30.27, "lng": 120.16}
    weekly = [
        {"kind": "KIND_VISIT", "item_id": "item-2", "place": home, "time": ago(d)}
        for d in (1, 8, 15)
    ]
    trip = {"start_time": ago(-3), "purpose": "PURPOSE_BUSINESS", "traits": ["Gold"]}
    record(travel, "ann", *weekly, {"kind": "KIND_BUY", "item_id": "item-3"} | trip)
    state = travel.GetUserState(pb.GetUserStateRequest(user_id="ann"))
    assert (state.is_new, state.stage, state.traits) == (False, State.STAGE_LOYAL, ["gold"])
    assert (state.whereabouts, state.home.lat) == (State.WHEREABOUTS_HOME, pytest.approx(30.27))
    assert (state.phase, state.trip.destination) == (State.PHASE_BEFORE, "harbin")
    assert state.trips[0].purpose == pb.TravelTrip.PURPOSE_BUSINESS
    assert [each.name for each in state.destinations] == ["hangzhou", "harbin"]
    assert (state.habits[0].item_id, state.habits[0].period_days) == (
        "item-2",
        pytest.approx(7, 1e-4),
    )
    # Every sixth item is in Harbin.
    in_harbin = {f"item-{n}" for n in range(9, 120, 6)}
    assert set(recommended(travel, user_id="ann", limit=100)) == in_harbin
    habit = recommended(travel, user_id="ann", anywhere=True, limit=120)["item-2"]
    assert pb.RecommendResponse.CHANNEL_REPEATS in habit.channels

    assert travel.DeleteUser(pb.DeleteUserRequest(user_id="ann")).deleted_actions == 4
    ann, nobody = (travel.GetUserState(pb.GetUserStateRequest(user_id=id)) for id in ("ann", "x"))
    assert ann == nobody
    assert ann.is_new


def test_scores_are_probabilities_near_the_rate_of_the_log(travel, home):
    with (home / "shop/actions.csv").open(newline="") as file:
        log = list(csv.DictReader(file))
    kinds = Counter(row["action"] for row in log)
    rate, scores = kinds["buy"] / kinds["view"], []
    # The shop shows its users the items of a city that they have just searched for.
    for city, destination in enumerate(CITIES):
        user_id = f"user-{city}"
        history = [
            {
                "kind": f"KIND_{row['action'].upper()}",
                "item_id": row["item_id"],
                "time": datetime.fromisoformat(row["time"]),
            }
            for row in log
            if row["user_id"] == user_id
        ]
        record(travel, user_id, *history, {"kind": "KIND_SEARCH", "destination": destination})
        found = recommended(travel, user_id=user_id, limit=120, anywhere=True)
        scores += [item.score for id, item in found.items() if int(id[5:]) % len(CITIES) == city]
        travel.DeleteUser(pb.DeleteUserRequest(user_id=user_id))
    assert rate / 2 < sum(scores) / len(scores) < 2 * rate


def test_a_short_list_is_relevant_and_keeps_the_funnels_scores_and_order(travel):
    for city, destination in enumerate(CITIES):
        user_id = f"searcher-{city}"
        record(travel, user_id, {"kind": "KIND_SEARCH", "destination": destination})
        short, whole = (recommended(travel, user_id=user_id, limit=limit) for limit in (10, 120))
        # Every sixth item is in the city, so a list that ignored the search would hold about two.
        assert sum(int(id[5:]) % len(CITIES) == city for id in short) >= 7
        scores = [item.score for item in short.values()]
        assert scores == sorted(scores, reverse=True)
        assert scores == pytest.approx([whole[id].score for id in short], rel=0.05)
        travel.DeleteUser(pb.DeleteUserRequest(user_id=user_id))


def test_one_bad_action_does_not_fail_its_batch(travel, backend):
    once = {"item_id": "item-7", "time": ago(1)}
    results = record(
        travel,
        "bob",
        once,
        once,
        {"item_id": "nope"},
        {"kind": "KIND_BUY", "item_id": "item-8"},
        {},
        {"kind": 0},
        {"kind": "KIND_LOCATION"},
        {"item_id": "item-7", "time": ago(-1)},
        {"item_id": "item-7", "start_time": ago(1), "end_time": ago(2)},
    )
    assert [(each.outcome, each.reason) for each in results] == [
        (APPLIED, ""),
        (STALE, "REPEATED"),
        (APPLIED, "UNKNOWN_ITEM"),
        (APPLIED, "PURCHASE_WITHOUT_CLICK"),
        *(
            (REJECTED, why)
            for why in ("MISSING_ID", "BAD_VALUE", "MISSING_PLACE", "BAD_TIME", "BAD_TIME")
        ),
    ]
    assert backend.metric("shunlu_travel_actions_total", treatment="unknown_item") == 1
    (item,) = travel.GetItemStates(pb.GetItemStatesRequest(item_ids=["item-7"])).items
    assert (item.available, item.popularity) == (True, pytest.approx(0.5 ** (1 / 30), 1e-3))


def test_an_item_that_sells_out_goes_at_once(travel):
    best, *_ = recommended(travel)
    for available in (False, True):
        changes = [{"item_id": best, "available": available}]
        travel.SetAvailability(pb.SetAvailabilityRequest(changes=changes))
        assert (best in recommended(travel)) == available


@pytest.mark.parametrize(
    ("request_", "reason", "field"),
    [
        ({"limit": 1001}, "TOO_LARGE", "limit"),
        ({"place": {"lat": 116, "lng": 40}}, "BAD_PLACE", "place"),
        ({"trip": {"start_time": ago(9)}}, "BAD_TIME", "trip"),
        ({"trip": {"start_time": {"seconds": 199 * 10**9}}}, "BAD_TIME", "trip.start_time"),
        ({"trip": {"destination": "Atlantis"}}, "UNKNOWN_DESTINATION", "trip.destination"),
    ],
)
def test_bad_requests(travel, request_, reason, field):
    assert refusal(recommended, travel, **request_)[:3] == ("INVALID_ARGUMENT", reason, field)


def test_the_domains_numbers_are_the_apis():
    pairs = {ActionKind: pb.TravelAction.Kind, Purpose: pb.TravelTrip.Purpose, Stage: State.Stage}
    pairs |= {Whereabouts: State.Whereabouts, Phase: State.Phase, PriceTier: State.PriceTier}
    for ours, theirs in pairs.items():
        for each in ours:
            assert theirs.Name(each).endswith(each.name if each else "UNSPECIFIED")
