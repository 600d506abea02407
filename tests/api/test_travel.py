import numpy as np
import pandas as pd
import pytest

from shunlu.api.results import version_of
from shunlu.api.travel import evaluate_travel, train_travel, update_travel_catalogue
from shunlu.errors import InvalidInput
from shunlu.travel.model import load_model
from shunlu.travel.popularity import Popularity
from shunlu.travel.recall import FEATURES, RecommendQuery
from shunlu.travel.settings import RecommendSettings
from tests.cli.test_travel import weekly_rounds
from tests.travel.fixtures import NOW, traveller

ITEMS = pd.DataFrame(
    {
        "item_id": [f"p{n}" for n in range(60)],
        "lat": np.linspace(30.2, 30.3, 60),
        "lng": np.linspace(120.1, 120.2, 60),
        "fee": np.linspace(50, 400, 60),
        "category": pd.Categorical(["park", "hotel"] * 30),
    }
)
ACTIONS = pd.DataFrame(weekly_rounds(range(4)), columns=["user_id", "item_id", "time"])
ACTIONS = ACTIONS.assign(time=pd.to_datetime(ACTIONS["time"], unit="s"), action=4)
CHOICES = {"action": {"visit": 4}, "columns": {"items.price": "fee"}}


@pytest.fixture(scope="module", autouse=True)
def _without_torch():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shunlu.learning.deep.find_spec", lambda _: None)
        yield


@pytest.fixture(scope="module")
def model():
    return train_travel(ACTIONS, items=ITEMS, **CHOICES)


def test_frames_train_as_their_files_do(model, tmp_path):
    ACTIONS.to_csv(tmp_path / "a.csv", index=False)
    ITEMS.to_csv(tmp_path / "i.csv", index=False)
    from_files = train_travel(tmp_path / "a.csv", items=tmp_path / "i.csv", **CHOICES)
    assert (model.figures, model.notes) == (from_files.figures, from_files.notes)
    shares = model.figures["importance"]
    assert (set(shares), sum(shares.values())) == (set(FEATURES), pytest.approx(1, abs=0.01))
    assert "Feature importance" in model.report


def test_an_evaluation_saves_nothing_and_has_its_figures():
    result = evaluate_travel(ACTIONS, items=ITEMS, **CHOICES)
    assert result.figures["recall_at_10"] > 0.9
    assert "Feature importance" in result.report
    assert "Wrote" not in repr(result)


def test_a_new_catalogue_is_read_by_the_remembered_columns(model):
    renewed = ITEMS.assign(fee=ITEMS["fee"] + 30, category="museum")
    updated = update_travel_catalogue(renewed, model)
    assert load_model(version_of(updated, "travel")).recall.catalogue.find("p0").price == 80
    assert updated.artifact.manifest == model.artifact.manifest


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (ITEMS.assign(fee=ITEMS["fee"] * 100), "price is about 100 times"),
        (ITEMS.drop(columns="category"), "category is blank"),
        (ITEMS.assign(lng=-ITEMS["lng"]), "lng is far out of range"),
    ],
)
def test_a_faulty_catalogue_stops_unless_told_to_go_on(model, items, said):
    with pytest.raises(InvalidInput, match=said):
        update_travel_catalogue(items, model)
    assert said in repr(update_travel_catalogue(items, model, skip_checks=True))


def test_each_recommendation_counts_once_towards_drift(model):
    served = load_model(version_of(model, "travel"))

    def drift_after(calls):
        for _ in range(calls):
            served.recommend(traveller(), Popularity(), RecommendQuery(), RecommendSettings(), NOW)
        return served.monitor.drift()

    assert not drift_after(400)
    # Training saw regular users, and these are all new.
    drift = drift_after(200)
    assert drift["same_hour"].stability_index > 0.25
    assert "hour_sin" not in drift


@pytest.mark.parametrize("wrong", [{"ranker": "forest"}, {"grid": "days"}, {"seed": -1}])
def test_a_flags_limits_hold_in_python(wrong):
    with pytest.raises(InvalidInput, match=f"--{next(iter(wrong))}"):
        train_travel(ACTIONS, **wrong)
