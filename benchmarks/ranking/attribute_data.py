"""Simulated attributes for the standard workload, and models of a user's that lean on them."""

from collections.abc import Sequence
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import expit

from benchmarks.workload import Workload
from shunlu.matching.items import Order
from shunlu.matching.ranking.features import CONTEXT

TRAINING_TRIPS, MATCHES_A_TRIP = 1500, 40
CATEGORIES = {
    "order.tier": ["basic", "silver", "gold", "staff"],
    "order.channel": ["app", "web", "phone", "partner", "kiosk", "mini"],
    "order.district": [f"district {number}" for number in range(60)],
    "request.weather": ["dry", "rain", "snow", "fog"],
}


def drawn(party: str, count: int, random: np.random.Generator) -> pd.DataFrame:
    """Draws an order's ten attributes, or a request's three, under their features' names."""
    if party == "request":
        numbers = {
            "surge": random.lognormal(0, 0.25, count).round(2),
            "battery": random.integers(5, 101, count),
        }
    else:
        rating = (5 - random.gamma(1.5, 0.4, count)).clip(1).round(1)
        numbers = {
            "rating": np.where(random.random(count) < 0.05, np.nan, rating),
            "rides": random.lognormal(2.5, 1.5, count).round(),
            "cancel_rate": random.beta(1, 9, count).round(3),
            "tenure_days": random.integers(0, 2000, count),
            "tip_minor": (random.random(count) < 0.15) * random.integers(1, 11, count) * 50,
            "luggage": random.poisson(0.5, count),
            "age": random.integers(18, 80, count),
        }
    frame = pd.DataFrame(numbers).add_prefix(f"{party}.")
    for name, words in CATEGORIES.items():
        if name.startswith(party):
            odds = 1 / np.arange(1, len(words) + 1)
            frame[name] = pd.Categorical(random.choice(words, count, p=odds / odds.sum()), words)
    return frame


def as_attributes(frame: pd.DataFrame) -> list[dict[str, str]]:
    return [
        {
            name.partition(".")[2]: str(value)
            for name, value in sorted(row.items())
            if value == value
        }
        for row in frame.to_dict("records")
    ]


def with_attributes(orders: list[Order], random: np.random.Generator) -> list[Order]:
    attributes = as_attributes(drawn("order", len(orders), random))
    return [replace(order, attributes=each) for order, each in zip(orders, attributes, strict=True)]


def training_table(workload: Workload, random: np.random.Generator) -> pd.DataFrame:
    """Returns random feasible matches of the workload's book, each with attributes of its own."""
    matcher, now_s, parts = workload.matcher, workload.now_s, []
    for trip in workload.trips(TRAINING_TRIPS):
        days = matcher.cost_model.weighted(matcher.snapper.trip(trip, now_s).days, now_s)
        rows = matcher.index.feasible_orders(days, now_s).run().rows
        parts.append(pd.DataFrame({name: rows[name] for name in CONTEXT[:-2]}))
    table = pd.concat(
        [part.sample(min(len(part), MATCHES_A_TRIP), random_state=0) for part in parts]
    )
    own = (drawn(party, len(table), random) for party in ("order", "request"))
    return pd.concat([table.reset_index(drop=True), *own], axis=1)


def log_odds(taste: str, rows: pd.DataFrame, random: np.random.Generator) -> pd.Series:
    rating, is_wet = rows["order.rating"].fillna(4.2), rows["request.weather"] != "dry"
    usual = -rows.detour_s / 150 + rows.price_minor / 1000 - rows.approach_s / 600
    if taste == "rating":
        return usual + 3 * (rating - 4.5)
    if taste == "tier and weather":
        is_gold = rows["order.tier"] == "gold"
        return usual - 1 + 2.5 * is_gold + np.where(is_wet, -1.5, 0.8) * rows["order.luggage"]
    assert taste == "all thirteen"
    effects = (
        random.normal(0, 0.5, len(words))[rows[name].cat.codes]
        for name, words in CATEGORIES.items()
    )
    numbers = (name for name in rows if "." in name and name not in CATEGORIES)
    ranks = (
        random.choice([-1.5, 1.5]) * (rows[name].rank(pct=True).fillna(0.5) - 0.5)
        for name in numbers
    )
    return usual + sum(effects) + sum(ranks)


TASTES = "rating", "tier and weather", "all thirteen"


def save_model(
    rows: pd.DataFrame,
    taste: str,
    file: Path,
    random: np.random.Generator,
    hidden: Sequence[str] = (),
) -> Path:
    """Trains LightGBM with its default settings, on choices that follow the taste."""
    accepted = random.random(len(rows)) < expit(log_odds(taste, rows, random))
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(
        rows.drop(columns=[*hidden]), accepted
    )
    model.booster_.save_model(file)
    return file
