from math import nan

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.eta.training.durations import durations_of
from tests.eta.known_deliveries import (
    deliveries,
    delivery,
    lacking,
    order,
)


def test_stages_round_a_missing_time_are_one_and_the_total_ends_at_the_last():
    found = durations_of([lacking(each, 2, 5) for each in deliveries(60)])
    assert [span.name for span in found.spans] == ["accept", "to_pickup_and_wait", "ride", "total"]
    assert set(found.seconds[:, 1]) == {240 + 120, 240 + 600}
    assert (found.seconds[:, :3].sum(axis=1) == found.seconds[:, 3]).all()
    assert found.notes == [
        "Without arrived_at, 2 stages are merged into one: to_pickup_and_wait.",
        "The total runs from placed_at to reached_at.",
    ]


def test_a_blank_or_impossible_time_costs_only_the_stages_that_touch_it():
    past = deliveries(60)
    past[0] = lacking(past[0], 1)
    past[1] = delivery(order(distance_m=9000), 60, 240, 1500, 10, 90)
    past[2] = lacking(past[2], 1, 2, 3, 4, 5)
    found = durations_of(past)
    assert np.isnan(found.seconds[0]).tolist() == [True, True, False, False, False, False]
    assert found.seconds[1] == pytest.approx([60, 240, nan, nan, 90, 1900], nan_ok=True)
    assert found.notes[0].startswith("1 orders have no later time")
    assert found.notes[1].startswith("Set aside picked_up_at of 1 deliveries")


def test_too_few_deliveries_are_refused():
    with pytest.raises(InvalidInput, match=r"49 usable deliveries .* needs 50"):
        durations_of(deliveries(49))
