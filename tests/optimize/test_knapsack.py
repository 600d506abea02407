from itertools import pairwise, product

import numpy as np
import pytest
from scipy import optimize, sparse

from shunlu.errors import InvalidInput
from shunlu.optimize.knapsack import Limit, choose, frontier
from shunlu.optimize.knapsack.problem import Problem
from shunlu.optimize.knapsack.relaxation import relax
from shunlu.tasks import locally


def used(limit, taken):
    parts = np.zeros(len(limit.uses), int) if limit.parts is None else limit.parts
    return np.bincount(parts[taken], limit.uses[taken], np.size(limit.capacity))


def fits(limits, taken):
    return all((used(limit, taken) <= limit.capacity + 1e-9).all() for limit in limits)


def brute_force(starts, gain, limits):
    each = [[-1, *range(first, end)] for first, end in pairwise(starts)]
    plans = (np.array([o for o in plan if o >= 0], int) for plan in product(*each))
    return max((gain[taken].sum() for taken in plans if fits(limits, taken)), default=None)


def problem(seed, groups, decimals, widest=3):
    """A budget, and by the seed's bits a least spend, a floor on ROI, cities and stock."""
    random = np.random.default_rng(seed)
    widths = random.integers(0, widest + 1, groups)
    count = widths.sum()
    gain, cost = random.uniform(0, 3, (2, count)).round(decimals)
    budget = round(groups * random.uniform(0.1, 0.8), 1)
    city = random.integers(3, size=groups).repeat(widths)
    optional = [
        Limit("the least spend", -cost, -0.9 * budget),
        Limit("the floor", 2 * cost - gain, 0),
        Limit("the cities", cost, budget * np.array([0.1, 0.5, 0.7]), city),
        Limit("the stock", np.ones(count), groups // np.array([5, 2]), np.arange(count) % 2),
    ]
    limits = [limit for bit, limit in enumerate(optional) if seed >> bit & 1]
    return np.append(0, widths.cumsum()), gain, [*limits, Limit("the budget", cost, budget)]


@pytest.mark.parametrize("seed", range(48))
def test_tiny_problems_equal_brute_force(seed):
    starts, gain, limits = problem(seed, 6, decimals=seed % 3)
    best = brute_force(starts, gain, limits)
    if best is None:
        with pytest.raises(InvalidInput, match="the least spend"):
            choose(starts, gain, limits)
    else:
        choice = choose(starts, gain, limits)
        assert fits(limits, choice.chosen[choice.chosen >= 0])
        assert (choice.gain, choice.bound) == pytest.approx((best, best))


def linear_optimum(starts, gain, limits):
    each = np.arange(len(gain))
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    blocks = [sparse.coo_array((np.ones(len(gain)), (owners, each)))]
    rooms = [np.ones(blocks[0].shape[0])]
    for limit in limits:
        parts = each * 0 if limit.parts is None else limit.parts
        blocks.append(sparse.coo_array((limit.uses, (parts, each))))
        rooms.append(np.atleast_1d(limit.capacity))
    return -optimize.linprog(-gain, sparse.vstack(blocks), np.concatenate(rooms)).fun


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("seed", "decimals"), [(0, 3), (2, 0), (12, 0), (13, 3), (14, 1)])
def test_the_bound_is_the_linear_programs_and_the_plan_is_near_it(seed, decimals, exact):
    starts, gain, limits = problem(seed, 2_000, decimals, widest=5)
    choice = choose(starts, gain, limits, exact=exact)
    taken = choice.chosen[choice.chosen >= 0]
    owners = np.flatnonzero(choice.chosen >= 0)
    assert ((starts[owners] <= taken) & (taken < starts[owners + 1])).all()
    assert fits(limits, taken)
    assert choice.gain == pytest.approx(gain[taken].sum())
    assert choice.bound == pytest.approx(linear_optimum(starts, gain, limits), rel=1e-6)
    assert choice.gain > 0.997 * choice.bound


def test_when_everyone_ties_the_budget_is_still_filled():
    count = 300_000
    # Each has 1 for 0.1 and 2 for 0.2, so any way of spending 1,234.5 gains 12,345.
    gain, cost = np.tile([1.0, 2.0], count), np.tile([0.1, 0.2], count)
    starts, limits = np.arange(count + 1) * 2, [Limit("the budget", cost, 1234.5)]
    assert choose(starts, gain, limits).gain == 12_345
    assert relax(Problem(starts, gain, limits), locally).prices == pytest.approx([10])


@pytest.mark.parametrize(("budget", "gain"), [(0.3, 2), (0.3 - 1e-12, 1)])
def test_a_budget_holds_to_the_last_digit(budget, gain):
    limit = Limit("the budget", np.array([0.1, 0.2]), budget)
    assert choose(np.arange(3), np.ones(2), [limit]).gain == gain


def test_limits_that_cannot_hold_together_are_named():
    ones = np.ones(1_000)
    limits = [
        Limit("the budget", ones, 900),
        Limit("the least spend", -ones, -500),
        Limit("the stock", ones, np.array([100, 100]), np.arange(1_000) % 2),
    ]
    with pytest.raises(InvalidInput, match=r"keeps to the least spend and the stock together"):
        choose(np.arange(1_001), ones, limits)


def test_the_frontier_takes_the_best_value_first():
    # 6 for 2, then 2 for 2, and last the first user's upgrade: 1 more for 3 more.
    points = frontier(np.array([0, 2, 3]), np.array([6.0, 7, 2]), np.array([2.0, 5, 2]))
    assert points.T.tolist() == [[0, 0], [2, 6], [4, 8], [7, 9]]
