from types import SimpleNamespace

import numpy as np
import pytest

from shunlu._native import (
    COARSE_UNITS,
    EMBEDDING_SIZE,
    MEASURES,
    ShortlistConfig,
    make_shortlists,
    order_type_codes,
)
from shunlu.features.profiles import user_keys
from shunlu.matching.items import Person
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.learned import ALL_DAY
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Manifest
from tests.matching.books import NOW_S, trip
from tests.matching.ranking.high_street_searches import (
    NO_QUOTAS,
    cell_at,
    found_by,
    matcher_of,
    order_from,
    ranked,
    words,
)

# All but "on the way" go down the side street, and all but "on time" keep the driver waiting.
ORDERS = [
    order_from("on the way", 1000, "d", late_s=500, price_minor=1000),
    order_from("near", 200, "f", late_s=500, price_minor=1000),
    order_from("rich", 1000, "f", late_s=500, price_minor=9000),
    order_from("on time", 1000, "f", late_s=100, price_minor=2000),
    order_from("free", 1500, "f", late_s=500),
]
CROWD = [order_from(f"o{i:03}", 100 + 5 * i, "df"[i % 2], 2 * i, price_minor=i) for i in range(300)]


def promoted(folder, name, arrays, **manifest):
    registry = model_registry(folder)
    arrays = {key: np.asarray(array) for key, array in arrays.items()}
    registry.promote(
        name, registry.repository.add(name, Artifact(Manifest(kind=name, **manifest), b"", arrays))
    )
    return registry.repository


@pytest.mark.parametrize(
    ("channel", "quota", "ids"),
    [
        ("most_on_the_way", 1, {"on the way"}),
        ("nearest", 1, {"near"}),
        ("best_paid", 2, {"rich", "on time"}),
        ("best_paid", 9, {"rich", "on time", "near", "on the way"}),
        ("closest_in_time", 1, {"on time"}),
        ("grid", 9, set()),
        ("graph", 9, set()),
    ],
)
def test_a_channel_takes_its_quota_and_the_coarse_ranker_the_rest(channel, quota, ids):
    ranking = ranked(matcher_of(ORDERS, medium=NO_QUOTAS | {channel: quota}))
    assert words(ranking, "channels") == {
        order.id: {channel if order.id in ids else "coarse"} for order in ORDERS
    }


def test_a_match_names_every_channel_that_found_it():
    ranking = ranked(matcher_of(ORDERS, medium=NO_QUOTAS | {"nearest": 4, "best_paid": 1}))
    assert words(ranking, "channels")["rich"] == {"nearest", "best_paid"}


@pytest.mark.parametrize(
    ("medium_from_m", "long_from_m", "count"), [(4100, 5000, 1), (3900, 4100, 2), (1, 3900, 3)]
)
def test_the_length_of_the_journey_picks_the_band(medium_from_m, long_from_m, count):
    bands = {"short": {"nearest": 1}, "medium": {"nearest": 2}, "long": {"nearest": 3}}
    matcher = matcher_of(ORDERS, medium_from_m=medium_from_m, long_from_m=long_from_m, **bands)
    assert len(found_by(ranked(matcher), "nearest")) == count


def test_a_large_enough_limit_lists_all_that_fits_and_a_small_one_its_start():
    matcher = matcher_of(CROWD, alike_keep=1)
    everything = ranked(matcher, 300)
    assert sorted(everything.ids) == [order.id for order in CROWD]
    assert ranked(matcher, 20).ids == everything.ids[:20]


@pytest.mark.parametrize(("period", "end"), [(8 // 4, "f"), (5, "d")])
def test_the_grid_recalls_the_usual_ends_of_that_time_or_else_of_the_day(tmp_path, period, end):
    assert cell_at("f") != cell_at("d")
    grid = {
        "cell": [cell_at("a")] * 2,
        "period": [period, ALL_DAY],
        "end_cell": [cell_at("f"), cell_at("d")],
        "share": [1.0, 1.0],
    }
    orders = [order_from(name, 1000, name) for name in "df"]
    assert found_by(ranked(matcher_of(orders, promoted(tmp_path, "grid", grid))), "grid") == {end}


@pytest.mark.parametrize(
    ("measures", "code"),
    [
        # 23.40 is 4 steps of 5; 2 km; 12 km; 0.87.
        ((2340, 2999, 12_000, 0.868), "00004 002 012 087"),
        ((0, 0, np.nan, np.nan), "00000 000 000 000"),
        ((1e12, 5e6, 5e6, 1), "99999 999 999 100"),
    ],
)
def test_kind_codes_by_hand(measures, code):
    assert f"{order_type_codes(*measures, 500):014}" == code.replace(" ", "")


@pytest.mark.parametrize(
    ("driver", "quota", "ids"),
    [
        ("fond of cheap", 1, {"cheap"}),
        ("new", 1, {"dear"}),
        ("", 1, {"dear"}),
        ("new", 9, {"cheap", "dear"}),
    ],
)
def test_the_graph_recalls_by_taste_and_a_new_driver_has_the_crowds(tmp_path, driver, quota, ids):
    # Each pickup is 1.5 km from a and each drop-off 2 km from e, or a hair less; overlap is 1.
    # "dear" has no code of its own, and takes that of overlap 0.9 rather than 0.5.
    x, y = np.eye(EMBEDDING_SIZE, dtype=np.float32)[:2]
    embedded = {
        int(f"{steps}001{onward_km:03}{overlap:03}"): vector
        for steps, overlap, vector in [(1, 100, x), (4, 50, -y), (4, 90, y)]
        for onward_km in (1, 2)
    }
    graph = {
        "codes": sorted(embedded),
        "embeddings": [embedded[code] for code in sorted(embedded)],
        "users": user_keys(["fond of cheap"]),
        "known_s": [0.0],
        "values": [x],
        "crowd": y,
    }
    repository = promoted(tmp_path, "graph", graph, parameters={"price_step_minor": 500})
    prices = {"cheap": 600, "dear": 2100, "like none": 9000}
    orders = [order_from(id, 1500, "c", price_minor=price) for id, price in prices.items()]
    matcher = matcher_of(orders, repository, medium={"graph": quota})
    assert found_by(ranked(matcher, driver=Person(driver)), "graph") == ids


def test_the_coarse_network_picks_what_numpy_does():
    matcher, random = matcher_of(CROWD), np.random.default_rng(0)
    days = matcher.cost_model.weighted(matcher.snapper.trip(trip(""), NOW_S).days, NOW_S)
    search = matcher.index.feasible_orders(days, NOW_S)
    matches = search.run()
    inputs = np.column_stack([*(matches.rows[name] for name in MEASURES), [2] * 300, [-3] * 300])
    weights = random.normal(size=(inputs.shape[1], COARSE_UNITS)) / (1 + inputs.std(0)[:, None])
    bias = -inputs.mean(0) @ weights
    output = random.normal(size=COARSE_UNITS)
    scores = np.maximum(inputs @ weights + bias, 0) @ output

    names = [*MEASURES, "known", "missing"]
    layers = weights[::-1], np.full(len(names), -3), bias, output
    columns = SimpleNamespace(names=names, of_items=(), item_features=lambda names: None)
    coarse = CoarseWeights(np.array(names[::-1]), *map(np.float32, layers)).for_columns(columns)
    for size in (1, 30, 200):
        config = ShortlistConfig(
            size=size,
            quotas=[0] * 6,
            coarse=coarse,
            order_types=None,
            item_features=None,
            checks=[],
        )
        request = search, None, None, config, 1, [2, np.nan], NOW_S, [], None
        (shortlist,), *_ = make_shortlists([request], len(names))
        best = np.array(matches.ids())[np.argsort(-scores)[:size]]
        assert set(shortlist.ids()) == set(best)


def test_features_stand_under_their_own_names():
    ranking = ranked(matcher_of(ORDERS))
    for column, name in enumerate(MEASURES):
        assert ranking.layout.names[column] == name
        assert ranking.features[:, column].tolist() == ranking.rows[name].tolist()

    # From b to f: 2 km of a drive that grows from 4 km to 6, and 3 km on to e.
    row = ranking.features[ranking.ids.index("rich")]
    rich = dict(zip(ranking.layout.names, row.tolist(), strict=True))
    by_hand = {
        "detour_m": 2000,
        "overlap": 4 / 6,
        "shared_fraction": 2 / 6,
        "approach_s": 100,
        "approach_m": 1000,
        "onward_m": 3000,
        "ride_m": 2000,
        "driver_delay_s": 400,
        "rider_delay_s": 0,
        "solo_s": 400,
        "price_minor": 9000,
        "price_per_detour_s": 9000 / (rich["detour_s"] + 60),
        "weekday": 0,
    }
    assert {name: rich[name] for name in by_hand} == pytest.approx(by_hand, rel=0.02)
