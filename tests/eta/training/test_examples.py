import numpy as np

from shunlu.eta.training.examples import EtaSource, examples_of
from tests.eta.known_deliveries import (
    ZONE,
    deliveries,
    delivery,
)


def test_no_feature_knows_what_happened_after_its_order_was_placed():
    def features(past):
        return examples_of(EtaSource(past, ZONE)).rows.features

    past = deliveries(120)
    changed = [*past[:100], *(delivery(each.order, 30, 100, 900, 999, 10) for each in past[100:])]
    before, since = features(past), features(changed)
    np.testing.assert_array_equal(before[:101], since[:101])
    assert not np.array_equal(before[101], since[101], equal_nan=True)
