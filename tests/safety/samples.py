"""Models of the first layout, and one of today. Each `risk` has only cancellations."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from shunlu.api.safety import train_risk
from shunlu.models.folder import open_model
from shunlu.safety.disputes.responsibility import DisputeModel
from shunlu.safety.risk.model import RiskModel

FORMAT_1 = Path(__file__).parent / "format_1"
MODELS = FORMAT_1 / "models"
COLUMNS = {"cancellation": "gone", "booked_time": "made", "pickup_lat": "y"}


def risk_model():
    return RiskModel(open_model(MODELS / "risk/1", "risk"))


def dispute_model():
    return DisputeModel(open_model(MODELS / "responsibility/1", "responsibility"))


def bookings(seed=0):
    """The web's bookings and the dear ones are cancelled more often. Nothing else matters."""
    random, count = np.random.default_rng(seed), 800
    channel, fare = random.choice(["web", "app"], count), random.uniform(20, 80, count).round(2)
    made = pd.date_range("2026-01-01", periods=count, freq="37min", tz="Asia/Shanghai")
    return pd.DataFrame(
        {
            "made": made,
            "pickup_time": made.tz_localize(None)
            + pd.to_timedelta(random.integers(10, 600, count), "min"),
            "y": random.uniform(30.2, 30.3, count),
            "pickup_lng": random.uniform(120.1, 120.2, count),
            "rider_trips": random.integers(50, size=count),
            "channel": pd.Categorical(channel),
            "fare": np.where(random.random(count) < 0.05, np.nan, fare),
            "seats": pd.array(
                random.choice([1, 2, 3, None], count, p=[0.4, 0.3, 0.25, 0.05]), "Int64"
            ),
            "gone": random.random(count) < expit(2.5 * (channel == "web") + fare / 15 - 6),
        },
        pd.Index([f"{number:04}" for number in range(count)], name="trip_id"),
    )


@cache
def trained_risk_model():
    return train_risk(bookings(), columns=COLUMNS, quiet=True)
