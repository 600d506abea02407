import lightgbm
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shunlu.learning.boosting import boost
from shunlu.learning.encoder import fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from tests.learning.simulated_log import simulated_log

nan, inf = np.nan, np.inf


def in_numpy(encoder, rows):
    return encoder.encode(rows)


def in_onnx(encoder, rows):
    session = onnxruntime.InferenceSession(export_encoder(encoder).SerializeToString())
    return session.run(["numbers", "ids"], {"features": rows})


both_ways = pytest.mark.parametrize("encode", [in_numpy, in_onnx])


def column(values):
    return np.array(values, np.float32)[:, None]


@both_ways
@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        # The mean is 10 and the deviation 2.
        ([8, 12] * 100, [0, 1.5, -5, 0, 5, -5, 5]),
        # Wild values count as the nearest ordinary ones, and these two cancel.
        ([8, 12] * 100 + [1e30, -1e30, inf, nan], [0, 1.5, -5, 0, 5, -5, 5]),
        ([7, 7], [0] * 7),
        ([nan, nan], [0] * 7),
    ],
)
def test_numbers_are_standardised_and_bounded(encode, seen, expected):
    numbers, _ = encode(fit_encoder(column(seen), []), column([10, 13, -90, nan, inf, -inf, 3e38]))
    assert_allclose(numbers[:, 0], expected)


@both_ways
def test_rare_and_unseen_categories_share_an_id_and_missing_values_have_their_own(encode):
    codes = [0] * 5 + [1] * 5 + [4] * 4 + [2**24] * 5 + [nan] * 5
    encoder = fit_encoder(np.hstack([column(codes), column([nan] + [1] * 23)]), [0])
    rows = np.hstack([column([0, 1, 2**24, nan, 4, 2, 2**24 - 1, 1e9]), column([nan] + [inf] * 7)])
    numbers, ids = encode(encoder, rows)
    assert ids[:, 0].tolist() == [1, 2, 3, 4, 0, 0, 0, 0]
    assert ids[:, 1].tolist() == [6] + [5] * 7  # The second column's ids follow the first's five.
    assert not numbers.any()


@both_ways
def test_each_leaf_of_each_tree_has_an_id(encode):
    log = simulated_log(100)
    data = lightgbm.Dataset(log.features, log.labels, categorical_feature=[6])
    trees = boost(data, 3, objective="binary", num_leaves=8, min_data_per_group=10)
    _, ids = encode(fit_encoder(log.features, [6], trees), log.features)
    # Six kinds and "other" come first, then eight leaves a tree.
    assert_array_equal(ids[:, 1:] - [7, 15, 23], trees.predict(log.features, pred_leaf=True))
