"""Simulated customers, whose response to each coupon is known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

CONTROL = "none"
FACE_VALUES = {"off_2": 2.0, "off_5": 5.0, "off_8": 8.0}
_CITIES = ("Hangzhou", "Ningbo", "Suzhou")


@dataclass(frozen=True)
class Customers:
    columns: dict[str, NDArray[np.generic]]
    """These are the features that an analyst can observe."""
    probabilities: NDArray[np.float64]
    """An order in a week has these, by customer: with no coupon, and then with each."""
    order_value: NDArray[np.float64]


def draw_customers(
    count: int, random: np.random.Generator, face_values: Mapping[str, float] = FACE_VALUES
) -> Customers:
    """Habit sets how often they order. Thrift, seen only through noise, sets what a coupon does."""
    habit, thrift = random.normal(size=(2, count))
    order_value = random.lognormal(3.4 - 0.15 * thrift, 0.3)
    discounts = np.array([0, *face_values.values()]) / order_value[:, None]
    pull = 1.5 * np.exp(0.6 * thrift)[:, None] * np.sqrt(discounts)
    columns: dict[str, NDArray[np.generic]] = {
        "user_id": np.char.zfill(np.arange(count).astype(str), 7),
        "city": random.choice(_CITIES, count),
        "orders_90d": random.poisson(np.exp(0.8 + 0.8 * habit)),
        "days_since_order": random.exponential(25 * np.exp(-0.7 * habit)).round(),
        "coupon_share": expit(thrift - 0.5 + random.normal(0, 0.7, count)).round(2),
        "order_value": order_value.round(2),
    }
    return Customers(columns, expit(-1.8 + 1.2 * habit[:, None] + pull), order_value)


def run_trial(customers: Customers, random: np.random.Generator) -> dict[str, NDArray[np.generic]]:
    """Gives each customer a random arm. Whoever orders with a coupon redeems it."""
    count, arms = customers.probabilities.shape
    arm = random.integers(arms, size=count)
    ordered = random.random(count) < customers.probabilities[np.arange(count), arm]
    return customers.columns | {
        "arm": np.array([CONTROL, *FACE_VALUES])[arm],
        "ordered": ordered.astype(np.int8),
        "redeemed": (ordered & (arm > 0)).astype(np.int8),
    }
