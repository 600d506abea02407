import numpy as np
import pytest

from shunlu.incentives.uplift.outliers import fit_cap


def cap_of(*parts, quantile=0.995):
    outcomes = np.hstack(parts).astype(float)
    return fit_cap(outcomes, 2 + np.arange(len(outcomes)), quantile)


def test_one_huge_amount_among_zeros_is_capped_at_the_fence_and_named():
    # The quartiles of the nine amounts are 30 and 70, so the fence is 70 + 3 × 40.
    cap = cap_of(np.zeros(990), [10, 20, 30, 40, 50, 60, 70, 80, 9_640])
    assert (cap.high, cap.outliers) == (190, ((1_000, 9_640),))
    assert cap.removed_share == pytest.approx((9_640 - 190) / 10_000)
    assert "capped at 190 (--cap-quantile 0.995), which removes 94.5%" in cap.note("spend")
    assert cap.note("spend").endswith("Outliers: row 1000 (9,640).")


def test_a_long_tail_is_capped_at_the_quantile():
    # Of 1/1, 1/2 ... 1/2,000, the top 1% are the first 20.
    cap = cap_of(1 / np.arange(1, 2_001), quantile=0.99)
    assert (cap.high, cap.capped_rows) == (1 / 21, 20)
    assert cap.note("y").endswith("row 11 (0.1), and 10 more.")


def test_a_large_refund_is_capped_too():
    cap = cap_of([-5_000, 20, 30, 40, 50, 60, 70, 80, 90])
    assert cap.applied(np.array([-5_000.0, 0, 90])).tolist() == [30 - 3 * 40, 0, 90]
    assert "to the range from -90 to 190" in cap.note("y")


@pytest.mark.parametrize(
    "outcomes",
    [np.random.default_rng(0).normal(size=5_000), np.resize([0, 1], 99), np.r_[[5] * 9_000, 6]],
    ids=["light tails", "binary", "nothing would vary"],
)
def test_other_outcomes_are_left_alone(outcomes):
    assert cap_of(outcomes) is None


def test_a_quantile_of_one_turns_it_off():
    assert cap_of(np.arange(100), [1e9], quantile=1) is None
