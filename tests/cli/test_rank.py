import os
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest
from onnx import TensorProto, helper

from shunlu._native import CHANNELS
from shunlu.matching.training.rankers import RANKERS, select_rankers
from shunlu.models.repository import Artifact, Manifest, Repository
from shunlu.models.runtime import Model
from shunlu.tables import write_table
from tests.cli.run import shunlu
from tests.matching.ranking.high_street_searches import NO_QUOTAS, matcher_of, order_from, ranked
from tests.matching.training.tables_of_logs import (
    MONDAY_S,
    choices,
    imported,
    some_declined,
    write_csv,
)
from tests.simulator.small_market import city_roads, simulated_logs


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for dictionaries in ("profiles", "recall"):
        ran = shunlu(dictionaries, "build", simulated_logs(), "--models", folder, "--promote")
        assert not ran.error
    assert Repository(folder).names() == ["graph", "grid", "habits"]
    return folder


@pytest.mark.parametrize("ranker", select_rankers())
def test_each_ranker_is_trained_promoted_and_served(models, ranker):
    ran = shunlu("rank", "train", simulated_logs(), "--models", models, "--ranker", ranker)
    assert "simulated requests, without those that had no click" in ran.out
    number = int(re.search(r"Wrote one_off/(\d+)", ran.out)[1])
    assert not shunlu("models", "promote", f"one_off/{number}", "--models", models).error

    prices = np.linspace(300, 3000, 400).round().astype(int).tolist()
    orders = [order_from(f"{price:04}", 1000, price_minor=price) for price in prices]
    ranking = ranked(matcher_of(orders, Repository(models), alike_keep=1), 400)
    assert (ranking.ranker, ranking.fallback) == (f"one_off/{number}", "")
    version = Repository(models).load("one_off", number)
    columns = [ranking.layout.names.index(name) for name in version.manifest.features]
    scores = Model(ranker, version.onnx, version.manifest.features).score(
        ranking.features[:, columns].copy()
    )
    np.testing.assert_allclose(ranking.rows["score"], scores, atol=1e-6)
    # Simulated drivers like money.
    assert int(ranking.ids[0]) > int(ranking.ids[-1])


def test_the_coarse_ranker_learns_what_the_fine_one_likes(tmp_path):
    imported(tmp_path, some_declined(choices(400)))
    flags = "--models", tmp_path / "models", "--ranker", "lr", "--promote"
    assert not shunlu("rank", "train", tmp_path / "logs", *flags).error
    orders = [order_from(f"{n:03}", 1000, price_minor=1000 + 10 * n) for n in range(300)]
    matcher = matcher_of(orders, Repository(tmp_path / "models"), medium=NO_QUOTAS, alike_keep=1)
    assert ranked(matcher, 3).ids == ["299", "298", "297"]


def train_and_promote(home, *flags):
    flags = "--models", home / "models", "--ranker", "lr", "--promote", "--complete", *flags
    return shunlu("rank", "train", home / "logs", *flags)


def state_of(home, scene="one_off"):
    """Returns the versions that are saved, and those that have been promoted."""
    repository = Repository(home / "models")
    return repository.numbers(scene), list(repository.state(scene).promoted)


def overlap_comes_into_fashion():
    """Drivers take the one order of four with no overlap, until the test set reverses that."""
    return some_declined(
        row | {"overlap": float(row["accepted"] == (row["request_id"] >= 320)), "price_minor": 1}
        for row in choices(400)
    )


def promote_by_hand(home, feature):
    """Promotes a graph that scores by one feature, as if it had been written before the logs."""
    graph = helper.make_graph(
        [helper.make_node("Einsum", ["features"], ["score"], equation="ij->i")],
        "by hand",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, 1])],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, [None])],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    artifact = Artifact(Manifest(features=[feature]), model.SerializeToString())
    Repository(home / "models").add("one_off", artifact)
    os.utime(home / "models/one_off/1/manifest.json", (MONDAY_S, MONDAY_S))
    assert not shunlu("models", "promote", "one_off/1", "--models", home / "models").error


def test_a_ranker_that_loses_to_the_rule_is_saved_but_not_promoted(tmp_path):
    imported(tmp_path, overlap_comes_into_fashion())
    error = train_and_promote(tmp_path).error
    # The model ties three orders above the accepted one, for 1 / log2(5).
    assert "NDCG@5 on 40 test requests: 0.431, against 1.000 for the rule" in error
    assert "clearly worse" in error
    assert state_of(tmp_path) == ([1], [])


def test_one_clicked_test_request_proves_nothing(tmp_path):
    rows = overlap_comes_into_fashion()
    imported(tmp_path, [r | {"accepted": r["accepted"] and r["request_id"] < 322} for r in rows])
    ran = train_and_promote(tmp_path)
    assert "Too few test requests had a click" in ran.out
    assert "is not compared with the rule: that needs 6 test requests" in ran.out
    assert "clearly" not in ran.out + ran.error


def test_a_ranker_that_loses_to_a_promoted_one_with_other_features_is_not_promoted(tmp_path):
    # In the test set, drivers turn from price to `ride_m`, which never varied before.
    rows = [
        row if row["request_id"] < 320 else row | {"price_minor": 1, "ride_m": row["price_minor"]}
        for row in some_declined(choices(400))
    ]
    imported(tmp_path, [{"ride_m": 1} | row for row in rows])
    promote_by_hand(tmp_path, "ride_m")
    ran = train_and_promote(tmp_path)
    # Four tied orders share the discounts 1, 0.631, 0.5 and 0.431.
    assert "0.640, against 0.640 for the rule" in ran.out
    assert "0.640, against 1.000 for one_off/1" in ran.error
    assert state_of(tmp_path) == ([1, 2], [1])


def test_a_promoted_ranker_that_cannot_run_does_not_block_a_new_one(tmp_path):
    imported(tmp_path, some_declined(choices(400)))
    promote_by_hand(tmp_path, "ride_m")
    ran = train_and_promote(tmp_path)
    assert "is not compared with one_off/1: one_off/1 gave other than one finite" in ran.out
    assert state_of(tmp_path) == ([1, 2], [1, 2])


def test_a_sound_ranker_is_promoted_twice_in_a_row(tmp_path):
    imported(tmp_path, some_declined(choices(400)))
    assert "clearly better than the rule" in train_and_promote(tmp_path).out
    assert (
        "on 40 test requests: 1.000, against 1.000 for one_off/1" in train_and_promote(tmp_path).out
    )
    assert state_of(tmp_path) == ([1, 2], [1, 2])
    period_s = Repository(tmp_path / "models").manifest("one_off", 2).data["training_period_s"]
    assert period_s == [MONDAY_S, MONDAY_S + 319 * 3600]


def test_a_scene_that_is_refused_does_not_stop_the_others(tmp_path):
    imported(tmp_path, overlap_comes_into_fashion())
    sound = [row | {"request_id": f"r{row['request_id']}"} for row in some_declined(choices())]
    imported(tmp_path, sound, "--scene", "regular")
    ran = train_and_promote(tmp_path, "--scene", "all")
    assert "against 1.000 for the rule" in ran.out
    assert "No ranker could be promoted for one_off." in ran.error
    assert (state_of(tmp_path), state_of(tmp_path, "regular")) == (([1], []), ([1], [1]))


def test_a_fare_that_only_accepted_orders_have_is_a_leak(tmp_path):
    imported(
        tmp_path,
        [
            row | {"price_minor": 900 + row["request_id"] if row["accepted"] else ""}
            for row in choices()
        ],
    )
    assert (
        "price_minor alone predicts the label with an AUC of 1.000"
        in train_and_promote(tmp_path).error
    )
    assert state_of(tmp_path) == ([1], [])
    assert "suggests a leak" in shunlu("rank", "compare", tmp_path / "logs", "--ranker", "lr").out


def test_the_manuals_commands_run_and_it_lists_every_feature(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/ranking.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(city_roads(), "roads")
    for line in re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines():
        assert not shunlu(*line.split()[1:]).error
    ranking = ranked(matcher_of([order_from("a", 1000)], Repository(tmp_path / "models")))
    assert ranking.ranker == "one_off/1"
    assert {*ranking.layout.names, *CHANNELS, *RANKERS} <= set(re.findall(r"`(\S+?)`", page))


def test_comparing_on_logs(tmp_path):
    page = tmp_path / "rankers.html"
    ran = shunlu("rank", "compare", simulated_logs(), "--ranker", "lr", "--out", page)
    for text in (
        "gain over rule",
        "is left out",
        "most_on_the_way",
        "simulated",
        "an NDCG@5 gain of",
    ):
        assert text in ran.out
        assert text in page.read_text(encoding="utf-8")


def test_requests_with_no_click_flatter_nobody(tmp_path):
    # The rule puts the accepted order last of four, for 1 / log2(5). Every other request has none.
    rows = [
        row
        | {"overlap": 1 - row["accepted"], "accepted": row["accepted"] * (row["request_id"] % 2)}
        for row in choices()
    ]
    imported(tmp_path, rows)
    ran = shunlu("rank", "compare", tmp_path / "logs", "--ranker", "lr")
    assert re.search(r"^rule +0\.431 ", ran.out, re.M)


def test_comparing_on_a_plain_table(tmp_path):
    table = write_csv(tmp_path / "table.csv", choices())
    flags = "--group", "request_id", "--label", "accepted", "--features", "price_minor"
    ran = shunlu("rank", "compare", table, *flags, "--time", "time", "--ranker", "lr")
    assert re.search(r"^lr +1\.000 ", ran.out, re.M)
    assert "80 rows in 20 groups" in ran.out


@pytest.mark.parametrize("part", ["part-0.parquet", "city=hz/part-0.parquet"])
def test_a_plain_table_may_be_a_folder_of_parquet_parts(tmp_path, part):
    rows = choices()
    write_table(tmp_path / part, {name: [row[name] for row in rows] for name in rows[0]})
    flags = "--group", "request_id", "--label", "accepted", "--features", "price_minor"
    ran = shunlu("rank", "compare", tmp_path, *flags, "--ranker", "lr")
    assert "80 rows in 20 groups" in ran.out


def test_a_leak_in_a_plain_table_is_the_verdict(tmp_path):
    table, page = write_csv(tmp_path / "table.csv", choices()), tmp_path / "rankers.html"
    flags = "--group", "request_id", "--label", "accepted", "--features", "price_minor"
    assert not shunlu("rank", "compare", table, *flags, "--ranker", "lr", "--out", page).error
    assert '"verdict">price_minor alone predicts the label' in page.read_text(encoding="utf-8")


def test_logs_have_no_columns_to_rename():
    ran = shunlu("rank", "compare", simulated_logs(), "--column", "nosuch=typo")
    assert "is a folder of logs" in ran.error


def without_events(logs):
    shutil.rmtree(logs / "events")


def without_rank(logs):
    (file,) = (logs / "responses").iterdir()
    duckdb.read_parquet(str(file)).select("* EXCLUDE (rank)").write_parquet(str(logs / "new"))
    (logs / "new").replace(file)


@pytest.mark.parametrize("command", ["train", "compare"])
@pytest.mark.parametrize(
    ("rows", "damage", "flags", "cause"),
    [
        (choices(accepts=False), None, [], "only one class"),
        (choices(), without_events, [], "no events"),
        (choices(), without_rank, [], "lacks the columns rank"),
        (choices(20), None, [], "training needs 50"),
        (choices(), None, ["--scene", "nearby"], "it also has one_off"),
        (choices(), None, ["--ranker", "best"], "Choose from lr"),
    ],
)
def test_bad_logs_are_refused_with_their_cause(tmp_path, command, rows, damage, flags, cause):
    imported(tmp_path, rows)
    if damage:
        damage(tmp_path / "logs")
    assert cause in shunlu("rank", command, tmp_path / "logs", "--models", tmp_path, *flags).error
