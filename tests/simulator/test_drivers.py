import numpy as np
import pytest

from shunlu._native import MEASURES
from shunlu.geo import Place
from shunlu.simulator.demand import Journey
from shunlu.simulator.drivers import Driver

HOME, WORK = Place(0, 0), Place(0, 0.09)
DRIVER = Driver("d", Journey(HOME, WORK, 0), 1, 100, 2000, 100, 50, 0.8, -2)


def visits(count, dropoff=WORK, **measures):
    matches = np.zeros(count, [(name, np.float32) for name in MEASURES])
    for name, value in measures.items():
        matches[name] = value
    random = np.random.default_rng(0)
    return [DRIVER.look_at(matches, [dropoff] * count, random) for _ in range(3000)]


def test_attention_fades_down_the_list():
    seen = visits(20, price_minor=1e6, overlap=1)
    # Three are always loaded, and each next with a probability of 0.8.
    by_hand = [0.8 ** max(position - 3, 0) * position**-0.4 for position in range(1, 7)]
    clicks = [np.mean([row in visit.clicked for visit in seen]) for row in range(6)]
    assert clicks == pytest.approx(by_hand, abs=0.03)


def test_a_utility_at_the_threshold_is_accepted_half_the_time():
    # 100 × (2 + 5 + 0.3 × 10) + 60 × 2 + 2000 × 0.25 + 100 × 1 − 50 × 4 is 1,520, and 700 more.
    costs = {"detour_s": 300, "driver_delay_s": 600, "detour_m": 2000, "overlap": 0.75}
    seen = visits(1, price_minor=2220, approach_m=1000, ride_m=4000, approach_s=600, **costs)
    accepted = [visit for visit in seen if visit.accepted is not None]
    assert len(accepted) / len(seen) == pytest.approx(0.5, abs=0.03)
    # Log odds of −2 + 0.06 × 10.
    assert np.mean([visit.cancels for visit in accepted]) == pytest.approx(0.198, abs=0.03)


@pytest.mark.parametrize(("dropoff", "share"), [(WORK, 1), (HOME, 0)])
def test_with_no_destination_a_driver_likes_the_usual_way(dropoff, share):
    seen = visits(1, dropoff, overlap=np.nan)
    assert np.mean([visit.accepted == 0 for visit in seen]) == pytest.approx(share, abs=0.02)
