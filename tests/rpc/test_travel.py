"""The manual's own session: simulate, train, serve and call."""

import re
import time
import tomllib
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from shunlu.experiments.design import experiment_of
from shunlu.travel.actions import Kind, Purpose
from shunlu.travel.arms import wanted_models
from shunlu.travel.interests import PriceTier
from shunlu.travel.settings import TravelSettings
from shunlu.travel.state import Stage, Whereabouts
from shunlu.travel.trips import Phase
from shunlu.v1 import travel_pb2 as pb
from shunlu.v1.travel_pb2_grpc import TravelServiceStub
from tests.cli.run import shunlu
from tests.rpc.backend import APPLIED, REJECTED, STALE, refusal, serving

PAGE = (Path(__file__).parents[2] / "docs/travel.md").read_text("utf-8")
BLOCKS = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S))
State = pb.GetUserStateResponse


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("travel")
    simulate, train = (line.split()[1:] for line in BLOCKS["sh"].splitlines())
    with chdir(folder):
        assert not shunlu(*simulate, "--users", 150, "--items", 120, "--days", 100).error
        trained = shunlu(*train)
    assert "click > micro > deciding > buy (HM³)" in trained.out, trained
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
    experiment = experiment_of(tomllib.loads(BLOCKS["toml"]), "the page")
    assert "travel/2" in wanted_models(TravelSettings(), [experiment])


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


def test_scores_are_chances_near_the_rate_of_the_log(travel, home):
    log = (home / "shop/actions.csv").read_text()
    rate = log.count(",buy,") / log.count(",view,")
    scores = [item.score for item in recommended(travel, limit=120).values()]
    assert rate / 2 < sum(scores) / len(scores) < 2 * rate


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
    pairs = {Kind: pb.TravelAction.Kind, Purpose: pb.TravelTrip.Purpose, Stage: State.Stage}
    pairs |= {Whereabouts: State.Whereabouts, Phase: State.Phase, PriceTier: State.PriceTier}
    for ours, theirs in pairs.items():
        for each in ours:
            assert theirs.Name(each).endswith(each.name if each else "UNSPECIFIED")
