import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from shunlu._native import CHANNELS
from shunlu.matching.training.rankers import RANKERS, select_rankers
from shunlu.models.repository import Repository
from shunlu.models.runtime import Model
from tests.cli.run import shunlu
from tests.matching.ranking.high_street_searches import NO_QUOTAS, matcher_of, order_from, ranked
from tests.matching.training.tables_of_logs import choices, imported, write_csv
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
    imported(tmp_path, choices(400))
    flags = "--models", tmp_path / "models", "--ranker", "lr", "--promote"
    assert not shunlu("rank", "train", tmp_path / "logs", *flags).error
    orders = [order_from(f"{n:03}", 1000, price_minor=1000 + 10 * n) for n in range(300)]
    matcher = matcher_of(orders, Repository(tmp_path / "models"), medium=NO_QUOTAS, alike_keep=1)
    assert ranked(matcher, 3).ids == ["299", "298", "297"]


def test_a_ranker_that_loses_to_the_rule_is_not_promoted(tmp_path):
    # Drivers shun overlap while the model learns, and then take to it.
    rows = [
        row | {"overlap": float(row["accepted"] == (row["request_id"] >= 75)), "price_minor": 1}
        for row in choices()
    ]
    imported(tmp_path, rows)
    ran = shunlu("rank", "train", tmp_path / "logs", "--models", tmp_path / "models", "--promote")
    assert "clearly worse" in ran.out
    assert not Repository(tmp_path / "models").state("one_off").promoted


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
    for text in ("gain over rule", "is left out", "most_on_the_way", "simulated"):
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
