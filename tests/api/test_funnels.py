import numpy as np
import pandas as pd
import pytest

from shunlu.api.funnels import score_funnel, train_funnel
from shunlu.errors import InvalidInput
from tests.cli.run import shunlu

pytest.importorskip("torch")


def impressions(seed):
    """A low price brings clicks and purchases. The other features do nothing."""
    random, count = np.random.default_rng(seed), 3000
    cost = random.uniform(20, 100, count).round(2)
    click = random.random(count) < 20 / cost
    return pd.DataFrame(
        {
            "shown": pd.date_range("2026-01-01", periods=count, freq="min", tz="Asia/Shanghai"),
            "cost": cost,
            "stars": pd.array(
                random.choice([3, 4, 5, None], count, p=[0.3, 0.3, 0.3, 0.1]), "Int64"
            ),
            "shop": pd.Categorical(random.integers(3, size=count)),
            "click": click,
            "buy": click & (random.random(count) < 20 / cost),
        }
    )


@pytest.fixture(scope="module")
def model():
    return train_funnel(
        impressions(0),
        features=["price", "stars", "shop"],
        categorical=["shop"],
        time="shown",
        kind=["esmm"],
        columns={"price": "cost"},
    )


def test_a_frame_trains_and_scores_as_its_file_does(model, tmp_path):
    impressions(0).to_csv(file := tmp_path / "shown.csv", index=False)
    flags = "--features price,stars,shop --categorical shop --time shown --kind esmm"
    shunlu("funnel", "train", file, *flags.split(), "--column=price=cost", "--out", tmp_path / "m")
    from_file = score_funnel(file, tmp_path / "m", out=tmp_path / "out.csv").table
    result = score_funnel(impressions(0), model)
    np.testing.assert_allclose(result.table["p_buy"], from_file["p_buy"], rtol=1e-6)
    assert result.notes == ["Scored 3,000 rows, with p_click, p_buy, p_buy_if_clicked."]


def test_importance_finds_the_price(model):
    assert model.figures["importance"]["price"] == model.importance["importance"][0] > 0.5
    assert "Feature importance" in model.report


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda x: x.assign(stars=None), "stars is blank"),
        (lambda x: x.assign(cost=x["cost"] * 100), r"price is about \d+ times"),
        (lambda x: x.assign(cost=x["stars"], stars=x["cost"]), "price looks swapped with stars"),
        (lambda x: x.drop(columns="shop"), "lacks the model's shop"),
    ],
)
def test_a_faulty_column_stops_unless_told_to_go_on(model, spoil, said):
    with pytest.raises(InvalidInput, match=said):
        score_funnel(spoil(impressions(1)), model)
    scored = score_funnel(spoil(impressions(1)), model, skip_checks=True).table
    assert scored["p_click"].between(0, 1).all()
