import numpy as np
import pytest

from shunlu.learning.importance import add_importance, importance_line, permutation_importance
from shunlu.learning.report import Report


def test_a_linear_models_shares_are_its_weights_times_the_spreads():
    rows = np.random.default_rng(0).normal(size=(5000, 4)).astype(np.float32) * [1, 2, 1, 0]
    before = rows.copy()
    found = permutation_importance(lambda x: x @ [1, -1.5, 0, 9], rows, "abcd")
    assert list(found) == ["b", "a", "c", "d"]
    assert found == pytest.approx({"b": 3 / 4, "a": 1 / 4, "c": 0, "d": 0}, abs=0.02)
    np.testing.assert_equal(rows, before)


def test_blanks_count_and_every_output_does():
    rows = np.array([[np.nan, 0], [1, 1], [np.nan, 1], [1, 0]] * 500, np.float32)
    found = permutation_importance(lambda x: np.c_[np.isnan(x[:, 0]), x[:, 1]], rows, "ab")
    assert found == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.03)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_a_constant_model_has_no_importance(count):
    rows = np.arange(count, dtype=np.float32)[:, None]
    found = permutation_importance(lambda x: np.ones(len(x)), rows, ["a"])
    assert found == {"a": 0}
    assert importance_line(found) == "Feature importance: no feature moves the model."


def test_the_line_and_the_plot_keep_to_the_largest(tmp_path):
    shares = {"<b>$5 off $20": 0.52} | {f"f{i}": 0.02 for i in range(24)}
    assert importance_line(shares).endswith("$20 52%, f0 2%, f1 2%, f2 2%, f3 2%.")
    report = Report("Title", "Verdict.")
    add_importance(report, shares)
    report.write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;$5 off $20" in page
    assert (">f18<" in page, ">f19<" in page) == (True, False)
    assert "the largest 20 of 25" in page
