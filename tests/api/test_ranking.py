"""From a table of impressions with the user's own columns to a ranker that matches tables."""

import json

import numpy as np
import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.models.repository import Repository
from tests.cli.market_tables import ORDERS, TRIPS, row
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.matching.training.tables_of_logs import HOUR_S, MONDAY_S

UTC = {"timezone": "UTC", "quiet": True}


def impressions(requests=400, seed=0, first="r"):
    """Drivers like good ratings, and in the rain also gold riders."""
    random, count = np.random.default_rng(seed), 5 * requests
    request = np.arange(requests).repeat(5)
    shown = pd.DataFrame(
        {
            "request_id": [f"{first}{number}" for number in request],
            "time": MONDAY_S + HOUR_S * request,
            "order_id": np.arange(count),
            "rider_id": [f"u{number}" for number in random.integers(50, size=count)],
            "detour_s": random.uniform(0, 400, count),
            "Rating": random.uniform(1, 5, count).round(1),
            "tier": random.choice(["basic", "Gold"], count),
            "weather": random.choice(["dry", "rain"], requests).repeat(5),
            "trip.stars": random.integers(1, 6, requests).repeat(5),
        }
    )
    is_liked = (shown.tier == "Gold") & (shown.weather == "rain")
    return shown.assign(accepted=shown.Rating - 4 + 3 * is_liked + random.logistic(size=count) > 0)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("ranking")
    api.import_logs(impressions(), out=home / "logs", **UTC)
    return home


@pytest.fixture(scope="module")
def trained(home):
    return api.train_ranker(home / "logs", models=home / "models", promote=True, quiet=True)


@pytest.mark.parametrize("ascending", [False, True])
def test_a_table_that_is_sorted_by_outcome_teaches_no_position_bias(tmp_path, ascending):
    shown = impressions().sort_values("accepted", ascending=ascending, kind="stable")
    assert "sorted by accepted" in api.import_logs(shown, out=tmp_path / "logs", **UTC).notes[-1]
    api.train_ranker(tmp_path / "logs", ranker="lr", out=tmp_path / "model", quiet=True)
    parameters = json.loads((tmp_path / "model/manifest.json").read_text())["parameters"]
    # The drivers ignore positions. Taken as positions, accepted rows first give about -5.
    assert parameters["log_odds_by_position"]["5"] > -0.6


def test_the_tables_order_or_its_positions_are_kept_otherwise(tmp_path):
    shown = impressions(100)
    assert "table's order" in api.import_logs(shown, out=tmp_path / "a", **UTC).notes[-1]
    shown = shown.assign(position=shown.order_id % 5).sort_values("accepted")
    assert "sorted" not in "".join(api.import_logs(shown, out=tmp_path / "b", **UTC).notes)


def tables(count=300):
    orders = pd.DataFrame([row(f"o{i}", "b", "d") for i in range(count)], columns=ORDERS.split(","))
    orders["rating"], orders["tier"] = np.linspace(1, 5, count).round(2), "basic"
    trips = pd.DataFrame([row("t", "a", "e")], columns=TRIPS.split(","))
    return orders, trips.assign(weather="rain", stars=3)


def match(home, orders, trips, **keywords):
    return api.match(
        orders, trips, roads=TOWN.folder, models=home / "models", quiet=True, **keywords
    )


def test_further_columns_become_attributes_of_the_right_party(home):
    columns = "order_attributes, trip_attributes, request_attributes"
    found = LogReader(home / "logs").columns(f"SELECT {columns} FROM outcomes WHERE item_id = '0'")
    first = impressions().iloc[0]
    assert [each[0] for each in found.values()] == [
        f'{{"Rating":"{first.Rating:g}","tier":"{first.tier}"}}',
        f'{{"stars":"{first["trip.stars"]}"}}',
        f'{{"weather":"{first.weather}"}}',
    ]


def test_only_the_named_columns_are_kept_and_long_ones_cost_no_row(tmp_path):
    shown = impressions(3).assign(comment="x" * 200)
    notes = api.import_logs(shown, out=tmp_path / "all", **UTC).notes
    assert "Columns of table that are left out: comment." in notes
    assert "15 shown orders" in notes[-2]
    renames = {"trip.level": "tier"}
    result = api.import_logs(
        shown, out=tmp_path / "one", features=["rating"], columns=renames, **UTC
    )
    assert "the attributes trip.level, order.rating." in repr(result)
    with pytest.raises(InvalidInput, match="--features: table has no column stars"):
        api.import_logs(shown, out=tmp_path / "none", features=["stars"], **UTC)


def test_rows_that_are_set_aside_do_not_change_a_columns_party(tmp_path):
    shown = impressions(20)
    shown.loc[shown.drop_duplicates("weather").index, "request_id"] = None
    assert "request.weather" in repr(api.import_logs(shown, out=tmp_path, **UTC))


@pytest.mark.parametrize(
    ("more", "keywords", "message"),
    [
        ({}, {"features": ["Accepted"]}, "Accepted is one of our own columns"),
        ({"won": 1}, {"features": ["won"], "columns": {"accepted": "won"}}, "won is one of our"),
        ({"order.tier": "x"}, {}, "tier and order.tier would both be order.tier"),
    ],
)
def test_a_column_has_one_role_and_a_feature_one_column(tmp_path, more, keywords, message):
    with pytest.raises(InvalidInput, match=message):
        api.import_logs(impressions(3).assign(**more), out=tmp_path, **keywords, **UTC)


def test_a_renamed_column_may_also_be_asked_for(tmp_path):
    choice = {"features": ["tier"], "columns": {"order.level": "tier"}}
    result = api.import_logs(impressions(3), out=tmp_path, **choice, **UTC)
    assert "the attributes order.level." in repr(result)


def test_an_attribute_whose_categories_never_recur_is_left_out(tmp_path):
    shown = impressions(100)
    api.import_logs(shown.assign(session="s" + shown.request_id), out=tmp_path, **UTC)
    result = api.train_ranker(tmp_path, ranker="lr", quiet=True)
    assert {*result.artifact.manifest.parameters["codes"]} == {"order.tier", "request.weather"}
    assert "request.session is left out" in repr(result)


def test_the_ranker_learns_what_matters_and_reports_it(trained):
    assert set(trained.importance.feature[:3]) == {"order.Rating", "order.tier", "request.weather"}
    assert trained.artifact.manifest.parameters["codes"]["order.tier"] == {"basic": 0, "gold": 1}
    assert trained.figures["ndcg_at_5_gain"]["low"] > 0.1
    assert "Feature importance" in trained.report
    assert "&lt;h1&gt;gbdt for one_off" in trained._repr_html_()


def test_the_shortlist_follows_the_attributes_among_orders_that_are_otherwise_equal(home, trained):
    orders, trips = tables()
    orders.loc[[200, 210], "tier"] = "gold"
    matches = match(home, orders, trips, explain=True).table
    assert matches.order_id[0] in ("o200", "o210")
    assert set(matches.order_id[:2]) == {"o200", "o210"}
    assert orders.set_index("order_id").rating[matches.order_id[2:]].min() > 4
    assert "order.tier=gold +" in matches.contributions[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o, t: (o.drop(columns="rating"), t), "order.Rating is absent"),
        (lambda o, t: (o, t.drop(columns="weather")), "request.weather is absent"),
        (lambda o, t: (o.assign(rating=np.nan), t), "order.Rating is blank"),
        (lambda o, t: (o.assign(rating=100 * o.rating), t), "order.Rating is about 1.0 times"),
    ],
)
def test_a_wrong_column_stops_matching_unless_told_to_go_on(home, trained, change, message):
    with pytest.raises(InvalidInput, match=message):
        match(home, *change(*tables()))
    result = match(home, *change(*tables()), skip_checks=True)
    assert len(result.table) == 20
    assert message[:12] in repr(result)


def test_a_row_with_text_for_a_number_is_set_aside_and_a_column_can_be_renamed(home, trained):
    orders, trips = tables(5)
    orders = orders.rename(columns={"rating": "score"}).astype({"score": object})
    orders.loc[4, "score"] = "high"
    result = match(home, orders, trips, columns={"orders.order.Rating": "score"})
    assert sorted(result.table.order_id) == ["o0", "o1", "o2", "o3"]
    assert "row 5: attributes[Rating]: 'high' is not a number" in repr(result)


def test_it_is_said_that_the_rule_explains_nothing():
    result = api.match(*tables(2), roads=TOWN.folder, explain=True, quiet=True)
    assert "The ranker, rule, gives no contributions to --explain." in result.notes


def test_a_limit_must_be_a_whole_number():
    with pytest.raises(InvalidInput, match=r"--limit: 2\.5 is not a whole number"):
        api.match(*tables(2), roads=TOWN.folder, limit=2.5)


def test_features_can_be_excluded_or_made_categories(home):
    choice = {"exclude": ["order.rating", "order.tier"], "categorical": ["trip.stars"]}
    manifest = api.train_ranker(home / "logs", ranker="lr", quiet=True, **choice).artifact.manifest
    assert [name for name in manifest.features if "." in name] == ["trip.stars", "request.weather"]
    assert list(manifest.parameters["codes"]["trip.stars"]) == list("12345")
    with pytest.raises(InvalidInput, match=r"--exclude: order\.tip is none of the features"):
        api.train_ranker(home / "logs", exclude=["order.tip"], quiet=True)
    with pytest.raises(InvalidInput, match="--categorical: detour_s is none of the attributes"):
        api.train_ranker(home / "logs", categorical=["detour_s"], quiet=True)


def test_a_ranker_learns_from_the_listed_riders_profile_as_of_each_request(tmp_path):
    shown = impressions().drop(columns=["Rating", "tier", "weather", "trip.stars"])
    is_even = shown.rider_id.str[1:].astype(int) % 2 == 0
    shown["accepted"] = np.random.default_rng(1).random(len(shown)) < np.where(is_even, 0.8, 0.1)
    api.import_logs(shown, out=tmp_path / "logs", **UTC)
    users = pd.DataFrame({"user_id": [f"u{i}" for i in range(50)], "odd": np.arange(50) % 2})
    # These later rows say the opposite, and no request may see them.
    rows = pd.concat([users.assign(as_of="2023-01-01"), users.assign(as_of="2025-01-01", odd=7)])
    api.load_profiles(rows, models=tmp_path / "models", promote=True, **UTC)
    trained = api.train_ranker(tmp_path / "logs", models=tmp_path / "models", quiet=True)
    assert trained.importance.feature[0] == "listed.profile.odd"
    assert trained.artifact.manifest.inputs["listed.profile.odd"].high == 1


def test_requests_that_share_their_hour_are_no_drift(home, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    api.import_logs(impressions(seed=1).assign(time=MONDAY_S), out="~/logs", **UTC)
    checked = api.check_model("one_off", models=home / "models", logs="~/logs", quiet=True)
    assert "are like its training data" in checked.notes[-1]
    assert checked.figures["order.Rating"]["psi"] < 0.1

    ranker = LearnedRanker(Repository(home / "models").load("one_off", 1))
    for _ in range(5):
        ranker.monitor.observe(np.zeros((100, len(ranker.model.features)), np.float32))
    assert {*ranker.model.features} - {*ranker.monitor.drift()} == {"hour", "weekday"}


def test_the_logs_are_checked_against_the_training_data(home, trained, tmp_path):
    flags = "--models", home / "models", "--logs", tmp_path / "later"
    api.import_logs(impressions(seed=1), out=tmp_path / "later", **UTC)
    sound = shunlu("models", "check", "one_off", *flags)
    assert not sound.error
    assert "are like its training data" in sound.out

    shown = impressions(seed=2).drop(columns="weather")
    api.import_logs(shown.assign(Rating=100 * shown.Rating), out=tmp_path / "wrong", **UTC)
    checked = api.check_model(
        "one_off", models=home / "models", logs=tmp_path / "wrong", quiet=True
    )
    drifts = checked.table.set_index("feature")
    assert set(drifts.index[drifts.fault != ""]) == {"order.Rating", "request.weather"}
    assert drifts.loc["order.Rating", "median"] == pytest.approx(300, abs=20)
    assert drifts.loc["order.Rating", "training_median"] == pytest.approx(3, abs=0.2)
    page = tmp_path / "drift.html"
    assert shunlu("models", "check", "one_off", *flags[:3], tmp_path / "wrong", "--out", page).error
    assert "gets wrong values of" in page.read_text()
