from collections import Counter

import numpy as np
import pytest

from shunlu.safety.labels import Label, LabelSource
from shunlu.safety.training.outcomes import OutcomeLabels, split_rows


def test_labels_fill_and_correct_a_column_and_pseudo_labels_do_neither():
    labels = [Label(id, "x", True, LabelSource.SURVEY, weight=50) for id in "ab"]
    labels.append(Label("c", "x", True, LabelSource.SELF_TRAINING))
    target = OutcomeLabels.of(np.array([0, np.nan, np.nan, 0]), "abcd", labels)
    np.testing.assert_array_equal(target.values, [1, 1, np.nan, 0])
    assert target.weights.tolist() == [1, 50, 1, 1]
    assert target.sources == Counter(survey=2, table=1)


@pytest.mark.parametrize(
    ("times_s", "cut"), [([1, 2, 3, 4], 2), ([1, 2, 2, 4], 3), ([5] * 4, 2), ([np.nan] * 4, 2)]
)
def test_the_split_keeps_rows_of_one_time_together_unless_all_have_it(times_s, cut):
    assert split_rows(np.array(times_s), 0.5) == (slice(cut), slice(cut, None))
