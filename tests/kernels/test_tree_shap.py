import lightgbm
import numpy as np
import pytest

from shunlu.learning.boosting import boost
from shunlu.learning.explaining import tree_nodes
from shunlu.learning.forest import read_forest
from shunlu.learning.parity import edge_case_rows
from shunlu.safety.explanations import Explainer, Wording

NAMES = [f"x{i}" for i in range(12)]


def fitted(**settings):
    """Column 0 is categorical, column 1 has blanks, and all twelve matter."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, len(NAMES))).astype(np.float32)
    rows[:, 0] = random.integers(20, size=len(rows))
    signal = (rows[:, 0] % 3 == 0) + rows[:, 1] * rows[:, 2] + rows[:, 3:].sum(axis=1) / 3
    rows[random.random(len(rows)) < 0.2, 1] = np.nan
    data = lightgbm.Dataset(
        rows,
        signal + random.normal(size=len(rows)) > 1,
        weight=random.uniform(0.2, 5, len(rows)),
        categorical_feature=[0],
    )
    booster = boost(data, 15, objective="binary", **settings)
    return booster, tree_nodes(read_forest(booster))._asdict(), rows


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 1},
        {"max_depth": 8, "num_leaves": 120, "min_data_in_leaf": 3},
        {"num_leaves": 400, "min_data_in_leaf": 1},  # Some paths have every feature.
        {"min_data_in_leaf": 2000},  # No split is possible.
    ],
)
def test_contributions_are_lightgbms(settings):
    booster, arrays, rows = fitted(**settings)
    rows = edge_case_rows(rows[:100], [0])
    explainer = Explainer(arrays, NAMES, Wording())
    ours = [explainer.contributions(row) for row in rows]
    np.testing.assert_allclose(ours, booster.predict(rows, pred_contrib=True), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "wrong"), [("feature", 12), ("parent", 10**6), ("parent", 0), ("category_starts", -1)]
)
def test_damaged_arrays_never_reach_the_kernel(name, wrong):
    _, arrays, _ = fitted(max_depth=3)
    arrays[name][0] = wrong
    with pytest.raises(ValueError, match="the trees"):
        Explainer(arrays, NAMES, Wording())
