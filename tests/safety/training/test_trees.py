import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.safety.training.trees import LabelledRows, fit_trees, with_dropout


def test_weights_restore_the_rate_of_a_lopsided_sample():
    # Half the sample happened, but each of the others stands for nine.
    happened = np.arange(400) % 2 == 0
    rows = np.random.default_rng(0).random((400, 2), np.float32)
    fitted = fit_trees(LabelledRows(rows, happened, np.where(happened, 1.0, 9.0)))
    assert fitted.probabilities(rows).mean() == pytest.approx(0.1, abs=0.02)


def test_too_few_positives_are_refused():
    with pytest.raises(InvalidInput, match="happened in 3 of"):
        fit_trees(LabelledRows(np.zeros((50, 1), np.float32), np.arange(50) < 3, np.ones(50)))


def test_a_missing_part_gives_the_base_rate_and_not_that_of_zero():
    rows = np.random.default_rng(0).random((1500, 1), np.float32)
    fitted = fit_trees(with_dropout(LabelledRows(rows, rows[:, 0] < 0.3, np.ones(1500)), [[0]]))
    zero, missing = fitted.probabilities(np.array([[0], [np.nan]], np.float32))
    assert zero > 0.9
    assert missing == pytest.approx(0.3, abs=0.15)


def test_many_rows_set_the_intercept_and_a_few_hardly_move_it():
    def rows(count, rate):
        return LabelledRows(
            np.zeros((count, 1), np.float32), np.arange(count) % 10 < 10 * rate, np.ones(count)
        )

    trees = fit_trees(rows(1000, 0.1))
    # The odds go from 1 to 9 to even.
    assert trees.intercept_shift(rows(10_000, 0.5)) == pytest.approx(np.log(9), abs=0.01)
    # With no prior this would be minus infinity. It solves 10 × expit(b - log 9) = -4 b.
    assert trees.intercept_shift(rows(10, 0)) == pytest.approx(-0.207, abs=0.01)
