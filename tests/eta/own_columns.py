"""Deliveries whose totals follow columns of the user's own.

The total is 600 s, and 120 s for each item, and 900 s by van, and an exponential delay.
"""

from functools import cache

import numpy as np
import pandas as pd

from shunlu.api import train_eta


def frame(count=600, seed=0, delay_s=30):
    random = np.random.default_rng(seed)
    items, is_van = random.integers(1, 10, count), random.random(count) < 0.5
    placed = pd.Timestamp("2026-03-02") + pd.to_timedelta(600 * np.arange(count), "s")
    total_s = 600 + 120 * items + 900 * is_van + random.exponential(delay_s, count).round()
    return pd.DataFrame(
        {
            "merchant_id": random.choice(["a", "b", "c"], count),
            "placed_at": placed,
            "delivered_at": placed + pd.to_timedelta(total_s, "s"),
            "items": items,
            "vehicle": np.where(is_van, "Van", "bike"),
        }
    )


def totals_s(rows):
    return (rows.delivered_at - rows.placed_at).dt.total_seconds()


def train(rows, **keywords):
    usual = {"features": ["items", "vehicle"], "learners": ["linear", "lightgbm"], "quiet": True}
    return train_eta(rows, **usual | keywords)


@cache
def trained():
    return train(frame(2000))
