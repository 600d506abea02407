"""Simulates a shop's impressions, with the true probability of each step.

No funnel model is correctly specified for it. A latent mood moves all of an impression's steps at
once, and a micro action affects the purchase directly.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

USERS, ITEMS, CATEGORIES, PAGE_SIZE = 2_000, 500, 12, 10
FEATURES = ("user_id", "item_id", "category", "price", "rating", "discount", "affinity", "hour")
CATEGORICAL = ("user_id", "item_id", "category")
FIRST_TIME_S, PAGE_EVERY_S = 1_704_067_200, 60
MOOD_STD_LOG_ODDS = 0.7
# An earlier action adds this much to the log odds of a later one.
MICRO_ON_DECIDING, MICRO_ON_BUY, DECIDING_ON_BUY = 0.8, 0.4, 2.0

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class SimulatedFunnel:
    columns: dict[str, NDArray[Any]]
    """These are page_id, time, the features, and the actions click, reviews, cart and buy."""
    true_chances: Floats
    """These are the true probabilities given the features, as [impressions, actions]."""


def simulate_funnel(impressions: int, seed: int = 0) -> SimulatedFunnel:
    """About 10% of impressions are clicked, and 1% bought. Each seed gives another shop."""
    random = np.random.default_rng(seed)
    pages = np.arange(impressions) // PAGE_SIZE
    users = random.integers(USERS, size=pages[-1] + 1)[pages]
    popularity = 1 / np.arange(10, ITEMS + 10)
    items = random.choice(ITEMS, impressions, p=popularity / popularity.sum())
    categories = random.integers(CATEGORIES, size=ITEMS)[items]
    log_price, quality, looks = random.normal(size=(3, ITEMS))[:, items]
    curiosity, price_sensitivity = random.normal(size=(2, USERS))[:, users]
    research, urgency = random.normal(size=(2, CATEGORIES))[:, categories]
    affinity = random.normal(size=impressions)
    discount = random.choice([0, 0.1, 0.3], impressions, p=[0.7, 0.2, 0.1])
    times_s = FIRST_TIME_S + PAGE_EVERY_S * pages
    hours = times_s // 3_600 % 24

    value = 0.4 * quality - (0.4 + 0.2 * price_sensitivity) * log_price + 2 * discount
    click = -2.9 + 0.7 * affinity + 0.5 * looks + 0.3 * curiosity + 2 * discount
    micro = -0.8 + 0.5 * research + 0.4 * log_price + 0.3 * curiosity
    deciding = -2.6 + value + 0.5 * np.tanh(affinity)
    buy = -3.8 + 0.7 * value + 0.4 * urgency + 0.3 * (hours >= 18) - 0.2 * looks
    log_odds = np.stack([click, micro, deciding, buy])

    columns = {
        "page_id": pages,
        "time": times_s,
        "user_id": users,
        "item_id": items,
        "category": categories,
        "price": np.round(40 * np.exp(0.5 * log_price), 2),
        "rating": np.round(4 + 0.3 * quality, 1),
        "discount": discount,
        "affinity": affinity,
        "hour": hours,
    }
    return SimulatedFunnel(columns | _actions(log_odds, random), _probabilities(log_odds))


def _actions(log_odds: Floats, random: np.random.Generator) -> dict[str, NDArray[Any]]:
    mood = MOOD_STD_LOG_ODDS * random.normal(size=log_odds.shape[1])
    click, micro, deciding, buy = log_odds + mood + random.logistic(size=log_odds.shape)
    clicked = click > 0
    read = clicked & (micro > 0)
    carted = clicked & (deciding + MICRO_ON_DECIDING * read > 0)
    bought = clicked & (buy + MICRO_ON_BUY * read + DECIDING_ON_BUY * carted > 0)
    return {"click": clicked, "reviews": read, "cart": carted, "buy": bought}


def _probabilities(log_odds: Floats) -> Floats:
    """Sums over every path, and over the mood by Gauss–Hermite quadrature."""
    moods, weights = np.polynomial.hermite_e.hermegauss(12)
    probabilities = np.zeros((log_odds.shape[1], len(log_odds)))
    for mood, weight in zip(MOOD_STD_LOG_ODDS * moods, weights / weights.sum(), strict=True):
        click, micro, deciding, buy = log_odds + mood
        for read, carted in product((0, 1), repeat=2):
            path = weight * expit(click) * expit((2 * read - 1) * micro)
            path *= expit((2 * carted - 1) * (deciding + MICRO_ON_DECIDING * read))
            bought = expit(buy + MICRO_ON_BUY * read + DECIDING_ON_BUY * carted)
            probabilities += np.column_stack([path, path * read, path * carted, path * bought])
    return probabilities
