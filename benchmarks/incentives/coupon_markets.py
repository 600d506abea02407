"""Simulated markets with known responses to coupons. A seed fixes a market and its trial."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from shunlu.simulator.customers import CONTROL, draw_customers

FIVE = {"off_2": 2.0, "off_3": 3.0, "off_5": 5.0, "off_8": 8.0, "off_12": 12.0}
ONE = {"off_5": 5.0}
TRIAL_ROWS = 4_000, 8_000, 20_000, 50_000
AUDIENCES = 5_000, 50_000, 200_000


class Users(NamedTuple):
    table: pd.DataFrame
    orders: np.ndarray
    """These are the probabilities of an order: with no coupon, and then with each."""
    uses: np.ndarray
    """A user who orders with a coupon redeems it with this probability."""

    @property
    def uplift(self) -> np.ndarray:
        return self.orders[:, 1:] - self.orders[:, :1]

    @property
    def redemption(self) -> np.ndarray:
        return self.orders[:, 1:] * self.uses


Draw = Callable[[int, np.random.Generator], Users]


def smooth(coupons: dict[str, float], _: np.random.Generator) -> Draw:
    """The simulator's customers respond smoothly, by a thrift that is seen through noise."""

    def draw(count: int, random: np.random.Generator) -> Users:
        customers = draw_customers(count, random, coupons)
        table = pd.DataFrame(customers.columns).drop(columns="user_id")
        return Users(table, customers.probabilities, np.ones((count, 1)))

    return draw


def segments(coupons: dict[str, float], random: np.random.Generator) -> Draw:
    """Each of six groups likes each coupon to its own degree, and some are put off."""
    faces = np.array([*coupons.values()])
    bases = random.uniform(-2.5, -0.3, 6)
    likes = random.normal(0.45, 0.45, (6, 1)) + random.normal(0, 0.2, (6, len(faces)))

    def draw(count: int, random: np.random.Generator) -> Users:
        x, zone = random.normal(size=(count, 6)), random.integers(3, size=count)
        group = 2 * zone + (x[:, 0] > 0.3)
        base = bases[group] + 0.5 * x[:, 1] - 0.3 * np.abs(x[:, 2])
        effects = np.insert(likes[group] * np.sqrt(faces / 5), 0, 0, axis=1)
        table = pd.DataFrame(x.round(3)).add_prefix("x").assign(zone=np.take([*"abc"], zone))
        return Users(table, expit(base[:, None] + effects), expit(1 + x[:, 3:4] + faces / 10))

    return draw


def alike(coupons: dict[str, float], random: np.random.Generator) -> Draw:
    """A coupon adds the same for everyone, so any difference in predicted uplift is an error."""
    faces = np.array([0, *coupons.values()])
    effects = random.uniform(0.03, 0.08) * (faces / 5) ** random.uniform(0.5, 1)
    weights = random.normal(0, 0.15, 10)

    def draw(count: int, random: np.random.Generator) -> Users:
        x = random.normal(size=(count, 10))
        orders = 0.7 * expit(x @ weights - 1.2)[:, None] + effects
        return Users(pd.DataFrame(x.round(3)).add_prefix("x"), orders, np.full((count, 1), 0.9))

    return draw


CASES = list(product(TRIAL_ROWS, (smooth, segments, alike), (ONE, FIVE)))


class Market(NamedTuple):
    kind: str
    coupons: dict[str, float]
    features: list[str]
    trial: pd.DataFrame
    users: Users
    budget: float

    @property
    def costs(self) -> np.ndarray:
        return self.users.redemption * [*self.coupons.values()]


def market(seed: int) -> Market:
    """The budget would give the coupon of 5 to between 15% and 70% of the users."""
    random, (rows, kind, coupons) = np.random.default_rng(seed), CASES[seed % len(CASES)]
    draw = kind(coupons, random)
    tried, users = draw(rows, random), draw(random.choice(AUDIENCES), random)
    arms = random.integers(1 + len(coupons), size=rows)
    ordered = random.random(rows) < tried.orders[np.arange(rows), arms]
    uses = np.broadcast_to(tried.uses, tried.uplift.shape)[np.arange(rows), arms - 1]
    trial = tried.table.assign(
        arm=np.take([CONTROL, *coupons], arms),
        ordered=ordered.astype(int),
        redeemed=(ordered & (arms > 0) & (random.random(rows) < uses)).astype(int),
    )
    features = list(users.table)
    users.table.insert(0, "user_id", np.arange(len(users.table)))
    budget = random.uniform(0.15, 0.7) * 5 * users.redemption[:, [*coupons].index("off_5")].sum()
    return Market(kind.__name__, coupons, features, trial, users, round(budget))
