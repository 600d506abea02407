"""Wrong arrays and parameters behind right checksums: what passes the check must serve."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import h3.api.basic_int as h3
import msgspec
import numpy as np
import pytest

from shunlu._native import EMBEDDING_SIZE, order_type_codes
from shunlu.errors import InvalidInput, attempt
from shunlu.features.profiles import Profiles, user_keys
from shunlu.geo import Place
from shunlu.incentives.coupons.dictionary import Campaign, Offer, dictionary_of, digest
from shunlu.matching.ranking.learned import ALL_DAY, USER_EMBEDDING_NAMES
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Manifest, Version, read_version
from shunlu.travel.actions import Action, ActionKind
from shunlu.travel.popularity import Popularity
from shunlu.travel.recall import RecommendQuery
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.traveller import Traveller
from tests.fuzz.damage import damaged_array, damaged_json, fuzz

TESTS = Path(__file__).parents[1]
USERS = ["ann", "bo", "cy"]


def version_of(kind, arrays, **manifest):
    return Version(kind, 1, Manifest(kind=kind, **manifest), b"", arrays)


def people(names):
    values = np.ones((len(USERS), len(names)))
    return Profiles.of(names, user_keys(USERS), np.float64([1, 2, 3]), values).arrays


def profiles():
    names = ["profile.stars", "profile.trips"]
    return version_of("profiles", people(names), features=names)


def use_profiles(profiles):
    for user in [*USERS, "new"]:
        for row in (profiles.at(user, 10), profiles.lookup()(user) or [0.0, 0.0]):
            assert [type(value) for value in row] == [float] * len(profiles.names)


def grid():
    cells = {"cell": [7, 7, 8], "period": [0, ALL_DAY, 1], "end_cell": [8, 9, 7]}
    arrays = {name: np.int64(column) for name, column in cells.items()}
    return version_of("grid", arrays | {"share": np.float32([1, 0.5, 0.25])})


def use_grid(grid):
    for cell, hour in [(7, 0), (7, 9), (8, 5)]:
        assert all(
            type(end) is int and 0 <= share <= 1
            for end, share in grid.destination_shares(cell, hour)
        )


def graph():
    arrays = {
        "codes": order_type_codes(np.float32([100, 200, 900]), 0, 0, 0.5, 100),
        "embeddings": np.ones((3, EMBEDDING_SIZE), np.float32),
        "crowd": np.ones(EMBEDDING_SIZE, np.float32),
    }
    return version_of(
        "graph", arrays | people(USER_EMBEDDING_NAMES), parameters={"price_step_minor": 100}
    )


def use_graph(graph):
    for user in [*USERS, "new"]:
        assert [math.isfinite(each) for each in graph.user_embedding(user)] == [
            True
        ] * EMBEDDING_SIZE


def coupons():
    campaign = Campaign(name="spring", starts_s=100, ends_s=200, coupons=["a", "b"])
    manifest, _, arrays = dictionary_of(campaign, USERS, np.array([0, 1, -1]))
    manifest = msgspec.json.decode(msgspec.json.encode(manifest), type=Manifest)
    return Version("coupons", 1, manifest, b"", arrays)


def use_coupons(dictionary):
    assert str(dictionary.campaign).endswith("UTC.")
    for user in [*USERS, "new"]:
        offer = dictionary.offer_to(digest(user))
        assert not isinstance(offer, Offer) or offer.coupon in dictionary.campaign.coupons


@cache
def subsidy():
    return read_version(TESTS / "incentives/subsidy/format_1/subsidy/1", "subsidy", 1)


def use_subsidy(dictionary):
    cells = (subsidy().arrays[name].max().item() for name in ("origins", "destinations"))
    places = [Place(*h3.cell_to_latlng(cell)) for cell in cells]
    assert np.isfinite(dictionary.reserves).all()
    for slot in range(dictionary.terms.slots.count):
        found = dictionary.table(slot).subsidy(*places)
        assert not found or found.amount in (0, *dictionary.terms.amounts)


def travel():
    return read_version(TESTS / "travel/format_1/model", "travel", 1)


def use_travel(model):
    items = model.recall.catalogue.items
    traveller = Traveller(actions=[Action(0, ActionKind.CLICK, items[-1].id)])
    # A model that gives no finite score is refused for that call, and the call falls back.
    with suppress(InvalidInput):
        found = model.recommend(
            traveller, Popularity(), RecommendQuery(), RecommendSettings(), 1000.0
        )
        assert {each.item_id for each in found} <= {item.id for item in items}


def forged(rng, version):
    if rng.random() < 0.25:
        field = "parameters" if version.manifest.parameters else "features"
        fields = msgspec.to_builtins(version.manifest)
        fields[field] = damaged_json(rng, fields[field])
        with suppress(msgspec.ValidationError):
            return replace(version, manifest=msgspec.convert(fields, Manifest))
    # A graph's bytes are for ONNX Runtime to parse.
    name = rng.choice(sorted(version.arrays.keys() - {"user_tower"}))
    arrays = dict(version.arrays)
    if (array := damaged_array(rng, arrays.pop(name))).dtype.isnative:
        arrays[name] = array
    return replace(version, arrays=arrays)


@pytest.mark.parametrize(
    ("sample", "use", "rounds"),
    [
        (profiles, use_profiles, 300),
        (grid, use_grid, 300),
        (graph, use_graph, 300),
        (coupons, use_coupons, 300),
        (subsidy, use_subsidy, 300),
        (travel, use_travel, 40),
    ],
)
def test_a_forged_dictionary_is_refused_or_serves(tmp_path, sample, use, rounds):
    check, version = model_registry(tmp_path).check, sample()
    use(check(version))

    def trial(rng):
        ready = attempt(check, forged(rng, version))
        if isinstance(ready, InvalidInput):
            assert ready.reason == "BAD_MODEL"
            return True
        use(ready)
        return False

    assert 0.1 < fuzz(rounds, trial) < 0.95
