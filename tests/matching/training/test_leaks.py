import numpy as np
import pytest

from shunlu.learning.examples import Examples
from shunlu.matching.training.leaks import suspected_leaks

NAN = np.nan


def leaks_of(positives, negatives, copies=10):
    values = np.tile([*positives, *negatives], copies).astype(np.float32)
    labels = np.tile(np.arange(len(positives) + len(negatives)) < len(positives), copies)
    groups = np.arange(len(labels))
    return suspected_leaks(
        Examples(values[:, None], ("x",), frozenset(), groups, labels.astype(int), labels)
    )


@pytest.mark.parametrize(
    ("positives", "negatives"),
    [([2], [1]), ([1], [2]), ([1, 3], [NAN]), ([NAN, 3], [1]), ([NAN, 1], [3])],
)
def test_a_feature_that_separates_the_classes_is_named(positives, negatives):
    assert leaks_of(positives, negatives)[0].startswith("x alone predicts the label")


def test_a_strong_feature_is_no_leak():
    # Of ten pairs the positive wins nine and ties one, for an AUC of 0.95.
    assert leaks_of([9], range(10)) == []


def test_a_few_rows_prove_nothing():
    assert leaks_of([2], [1], copies=9) == []
