"""The server's side, in this process."""

import dataclasses
import random
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest

from shunlu.errors import InvalidInput, Unavailable, Unsupported
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import Experiments
from shunlu.models.folder import open_model
from shunlu.models.live import ModelSnapshot
from shunlu.platform import Platform
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from shunlu.travel.arms import check_experiments, pinned_models
from shunlu.travel.model import load_model
from shunlu.travel.popularity import NO_COUNTS, DecayedCounts
from shunlu.travel.recall import RecommendQuery
from shunlu.travel.recommender import Recommender, Treatment
from shunlu.travel.settings import TravelSettings
from shunlu.travel.training.log import ActionLog
from shunlu.travel.training.replay import Replay
from shunlu.travel.traveller_store import ITEMS as ITEM_RECORDS
from shunlu.travel.traveller_store import USERS, _key
from tests.travel.fixtures import (
    CATALOGUE,
    DAY,
    ITEMS,
    NOW,
    SAMPLES,
    SANYA,
    booked,
    did,
    model,
    sample_model,
)


@contextmanager
def opened(folder, serving=None):
    store = SqliteStore(folder)
    loaded = ModelSnapshot({"travel": model()} if serving is None else serving)
    experiments = Experiments(store, NOW)
    try:
        yield (
            Recommender(
                TravelSettings(), Platform(store, experiments, lambda: loaded, lambda: None), NOW
            ),
            store,
            experiments,
        )
    finally:
        store.close()


def some_actions(users=("ann", "bob", "cyd")):
    rng = random.Random(1)
    kinds = ("view", "click", "click", "cart", "wish", "buy", "visit")
    entries = [
        (user, did(rng.choice(kinds), rng.choice(ITEMS).id, 90 * rng.random()))
        for user in users
        for _ in range(40)
    ]
    entries += [("ann", booked("palace", 4, 3)), ("bob", did("location", place=SANYA))]
    return [*entries, ("cyd", did("search", "", 1, destination="sanya", traits=("family",)))]


def features(traveller, popularity):
    recall = model().recall
    context, table = (
        recall.context(traveller, RecommendQuery(), NOW),
        popularity.table(CATALOGUE, NOW),
    )
    return recall.features(context, recall.user_embedding(context), table, np.arange(len(ITEMS)))


def test_a_restarted_server_fed_in_any_order_has_the_values_of_a_replay(tmp_path):
    entries = some_actions()
    replay = Replay(
        ActionLog(sorted(entries, key=lambda entry: entry[1].time_s), CATALOGUE, {}, [])
    )
    for step in replay.steps():
        assert all(action.time_s < step.time_s for action in step.traveller.actions)
    sent = random.Random(2).sample(entries * 2, 2 * len(entries))
    for half in (sent[:100], sent[100:]):
        with opened(tmp_path) as (recommender, _, _):
            recommender.warm_up(NOW - 20 * DAY)
            for first in range(0, len(half), 30):
                recommender.record(half[first : first + 30], NOW)
    with opened(tmp_path) as (recommender, _, _):
        served = recommender.travellers
        for user_id, replayed in replay.travellers.items():
            stored = served.read(user_id, NOW)
            assert (stored.actions, stored.profile) == (replayed.actions, replayed.profile)
            expected = features(replayed, replay.popularity)
            assert features(stored, served.popularity) == pytest.approx(expected, abs=1e-5)


def test_deletion_leaves_what_a_server_that_never_saw_the_user_has(tmp_path):
    entries = [*some_actions(), ("ann", did("click", "only-anns"))]
    with opened(tmp_path / "with") as (recommender, store, _):
        recommender.record(entries, NOW)
        assert recommender.travellers.delete("ann", NOW) == 42
        assert recommender.travellers.delete("ann", NOW) == 0
        assert recommender.state("ann", NOW).traveller.actions == []
        store.purge(NOW)
    with (
        opened(tmp_path / "with") as (ours, store, _),
        opened(tmp_path / "without") as (theirs, other_store, _),
    ):
        theirs.record([entry for entry in entries if entry[0] != "ann"], NOW)
        kept, expected = (
            {r.id: r.payload for r in each.changes(0, 999, [USERS])}
            for each in (store, other_store)
        )
        assert ours.travellers.popularity.of("only-anns") == NO_COUNTS
        assert kept == expected
        for item in ITEMS:
            counts, expected = (
                r.travellers.popularity.of(item.id).counts_at(NOW) for r in (ours, theirs)
            )
            assert counts == pytest.approx(expected)


def test_treatments(tmp_path):
    actions = [
        did("buy", "inn", 1),
        did("click", "inn", 2),
        did("buy", "dive"),
        did("click", "nope"),
    ]
    with opened(tmp_path) as (recommender, _, _):
        assert recommender.record([("ann", a) for a in (*actions, actions[0])], NOW) == [
            Treatment.KEPT,
            Treatment.KEPT,
            Treatment.PURCHASE_WITHOUT_CLICK,
            Treatment.UNKNOWN_ITEM,
            Treatment.REPEATED,
        ]
        # Two actions, of which one is the user's first.
        _, usual, newcomers = recommender.travellers.popularity.of("inn").counts_at(NOW)
        assert (usual, newcomers) == pytest.approx(
            (0.5 ** (1 / 30) + 0.5 ** (2 / 30), 0.5 ** (2 / 30))
        )


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise Unavailable("STORE_FAILED", "the disk has gone.")

    with opened(tmp_path) as (recommender, store, _):
        monkeypatch.setattr(store, "write_if_unchanged", fail)
        with pytest.raises(Unavailable):
            recommender.record([("ann", did("click", "inn"))], NOW)
        assert recommender.travellers.popularity.of("inn") == NO_COUNTS


def test_the_trend_is_one_when_steady():
    steady = sudden = NO_COUNTS
    for hours in range(24 * 300):
        steady = steady.plus(NOW - 3600 * hours, 1, 0)
        sudden = sudden.plus(NOW - hours, 1, 0)
    assert (steady.trend_at(NOW), sudden.trend_at(NOW)) == pytest.approx((1, 10), rel=0.03)


def test_without_a_model_states_work_and_recommending_says_what_to_train(tmp_path):
    with opened(tmp_path, {}) as (recommender, _, _):
        assert recommender.record([("ann", did("click", "inn"))], NOW) == [Treatment.KEPT]
        assert recommender.state("ann", NOW).interactions == 1
        with pytest.raises(Unsupported, match="shunlu travel train"):
            recommender.recommend("ann", RecommendQuery(), NOW)


def experiment(name="trial", unit="user", **settings):
    arms = Arm("old"), Arm("new", settings=settings)
    return Experiment(name=name, layer=name, scene="travel", unit=unit, arms=arms)


def test_an_experiment_gives_each_user_the_model_of_their_arm(tmp_path):
    trial = experiment(model="travel/2")
    assert set(pinned_models(TravelSettings(), [trial])) == {"travel", "travel/2"}
    serving = {"travel": model(), "travel/2": sample_model()}
    with opened(tmp_path, serving) as (recommender, _, experiments):
        experiments.start(trial, lambda _: None, NOW)

        def answers():
            found = (recommender.recommend(f"u{n}", RecommendQuery(), NOW) for n in range(12))
            return {(*each.arms, each.model, each.fallback) for each in found}

        assert answers() == {("trial=old", model(), ""), ("trial=new", sample_model(), "")}
        del serving["travel/2"]
        assert answers() == {("trial=old", model(), ""), ("trial=new", model(), "MODEL_NOT_LOADED")}


@pytest.mark.parametrize(
    ("experiments", "why"),
    [
        ([experiment(retention_days=3)], "an arm cannot set this"),
        ([experiment(model="travel/2")], "needs --models"),
        ([experiment(unit="switchback")], "by user"),
        ([experiment("a", shortlist=5), experiment("b", shortlist=9)], "a also sets shortlist"),
    ],
)
def test_unsound_experiments_are_refused(experiments, why):
    with pytest.raises(InvalidInput, match=why):
        check_experiments(None, experiments)


def test_records_of_format_1_open(tmp_path):
    with opened(tmp_path) as (_, store, _):
        for kind, id in ((USERS, _key("ann")), (ITEM_RECORDS, "palace")):
            store.write([Record(kind, id, 0, (SAMPLES / f"{kind}.bin").read_bytes(), NOW, 0)], NOW)
    with opened(tmp_path) as (recommender, _, _):
        ann = recommender.travellers.read("ann", NOW)
        assert ann.actions == [booked("palace", 4, 3, place=SANYA)]
        assert ann.profile.traits == ("family",)
        assert recommender.travellers.popularity.of("palace") == DecayedCounts(
            NOW - 40 * DAY, 1, 1, 1
        )


@pytest.mark.parametrize(
    "name", ["items", "popularity", "item_vectors", "word_vectors", "user_tower"]
)
def test_a_model_with_a_cut_array_is_refused(name):
    version = open_model(SAMPLES / "model", "travel")
    cut = dataclasses.replace(version, arrays={**version.arrays, name: version.arrays[name][:-1]})
    with pytest.raises(InvalidInput) as raised:
        load_model(cut)
    assert raised.value.reason == "BAD_MODEL"


def test_a_model_of_a_later_layout_is_refused():
    version = open_model(SAMPLES / "model", "travel")
    manifest = msgspec.structs.replace(version.manifest, parameters={"layout": 2})
    with pytest.raises(InvalidInput, match="needs a newer shunlu"):
        load_model(dataclasses.replace(version, manifest=manifest))
