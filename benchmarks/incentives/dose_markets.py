"""Simulated trials of 27 cash amounts, with known responses. A seed fixes a market."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

AMOUNTS = np.arange(1, 28) / 2
FEATURES = [*(f"x{at}" for at in range(5)), "zone"]
KINDS = "alike", "linear", "segments"


class Market(NamedTuple):
    kind: str
    trial: pd.DataFrame
    users: pd.DataFrame
    probabilities: np.ndarray
    """Each user orders with these: at a dose of 0, and then at each of AMOUNTS."""
    redemptions: np.ndarray
    """These are the same, unless the trial has a column `redeemed`."""
    is_stratified: bool


def market(seed: int, users: int = 10_000) -> Market:
    """In every other market, a region that is no feature sets both the baseline and the doses."""
    random, kind, is_stratified = np.random.default_rng(seed), KINDS[seed % 3], bool(seed % 2)
    jump, rise, scale = random.uniform(0, 0.6), random.uniform(0.6, 1.6), random.uniform(2, 12)
    curve = np.r_[0, jump + rise * np.expm1(-AMOUNTS / scale) / np.expm1(-AMOUNTS[-1] / scale)]
    likes = random.uniform(0, 2, 6)

    def draw(count: int) -> tuple[pd.DataFrame, np.ndarray]:
        x, (zone, region) = random.normal(size=(count, 5)), random.integers(3, size=(2, count))
        base = -1.2 + 0.5 * x[:, 1] - 0.4 * np.abs(x[:, 2]) + 0.7 * is_stratified * (1 - region)
        strengths = {
            "alike": np.ones(count),
            "linear": 2 * expit(1.5 * x[:, 0]),
            "segments": likes[2 * zone + (x[:, 0] > 0.3)],
        }
        table = pd.DataFrame(x.round(3)).add_prefix("x")
        table = table.assign(zone=np.take([*"abc"], zone), region=region)
        return table, expit(base[:, None] + strengths[kind][:, None] * curve)

    sizes = np.r_[600, np.exp(random.uniform(np.log(40), np.log(300), len(AMOUNTS)))]
    trial, probabilities = draw(round(sizes.sum()))
    tilts = np.outer(is_stratified * (trial.region - 1), np.linspace(-1, 1, len(sizes)))
    levels = (np.log(sizes) + tilts + random.gumbel(size=tilts.shape)).argmax(axis=1)
    ordered = random.random(len(trial)) < probabilities[np.arange(len(trial)), levels]
    trial = trial.assign(amount=np.r_[0, AMOUNTS][levels], ordered=ordered.astype(int))
    audience, probabilities = draw(users)
    audience = audience.drop(columns="region").assign(user_id=np.arange(users))
    redemptions = probabilities
    if seed % 4 >= 2:  # Some who order forget the coupon.
        uses = random.random(len(trial)) < expit(0.5 + trial.x3 + trial.amount / 10)
        trial["redeemed"] = trial.ordered * uses
        redemptions = probabilities * expit(
            0.5 + audience[["x3"]].to_numpy() + np.r_[0, AMOUNTS] / 10
        )
    return Market(kind, trial, audience, probabilities, redemptions, is_stratified)
