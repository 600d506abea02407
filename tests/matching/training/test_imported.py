"""An imported model's shortlist follows it, whatever the coarse ranker was distilled from."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from shunlu.errors import InvalidInput
from shunlu.events.folder import RESPONSES, LogFolder
from shunlu.events.responses import response_columns
from shunlu.learning.importing import read_model
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.training import imported, sampled_matches
from tests.high_street import TOWN
from tests.matching.ranking.high_street_searches import matcher_of, order_from, ranked
from tests.models.graphs import promote

COUNT = 600


def drawn(count, seed):
    random = np.random.default_rng(seed)
    tiers = pd.Categorical(random.choice(["basic", "silver", "gold"], count))
    return pd.DataFrame({"order.rating": random.uniform(1, 5, count).round(3), "order.tier": tiers})


def orders(has_attributes=True):
    return [
        order_from(
            f"o{i}",
            100 + 2 * i,
            attributes={"rating": str(rating), "tier": tier} if has_attributes else {},
        )
        for i, (rating, tier) in enumerate(drawn(COUNT, 1).itertuples(index=False))
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It likes silver riders whose rating is near 3, which no slope could express."""
    rows = drawn(5000, 0).assign(detour_s=np.random.default_rng(0).uniform(0, 300, 5000))
    liking = (
        2 * (rows["order.tier"] == "silver") - abs(rows["order.rating"] - 3) - rows.detour_s / 300
    )
    file = tmp_path_factory.mktemp("imported") / "model.txt"
    lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(rows, liking).booster_.save_model(file)
    return read_model(file)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampled_matches, "TRIPS", 20)
    monkeypatch.setattr(imported, "_SEARCHES", 20)


def artifact_of(model, scene="one_off", logs=None, roads=None):
    sources = {"repository": None, "logs": logs, "roads": roads}
    return imported.ranker_artifact(model, scene=scene, settings=MatchingSettings(), **sources)


@pytest.mark.parametrize("source", ["no map", "roads", "logs", "logs without attributes"])
def test_the_shortlist_holds_the_models_best(model, tmp_path, source):
    logs = tmp_path / ".logs" if source.startswith("logs") else None
    if logs:
        ranking = ranked(matcher_of(orders(source == "logs")))
        responses = [ranking.response(f"r{number}") for number in range(10)]
        LogFolder(logs).write(RESPONSES, "some", response_columns(responses))
    artifact, notes = artifact_of(model, logs=logs, roads=TOWN.roads if source == "roads" else None)
    assert ("10 logged searches" in notes[0]) == bool(logs)
    matcher = matcher_of(orders(), promote(tmp_path, artifact), alike_keep=1)
    best = set(ranked(matcher, limit=COUNT).ids[:20])
    assert best <= set(ranked(matcher, limit=20).shortlist.ids())


@pytest.mark.parametrize("scene", ["regular", "nearby", "cross_city", "rider_side"])
def test_every_scene_can_be_sampled(model, scene):
    artifact, _ = artifact_of(model, scene)
    assert {*artifact.arrays["coarse_names"]} == {"order.rating", "order.tier", "detour_s"}


def test_a_map_too_small_for_the_scene_is_refused(model):
    with pytest.raises(InvalidInput, match="No random trip of the scene cross_city has a match"):
        artifact_of(model, "cross_city", roads=TOWN.roads)
