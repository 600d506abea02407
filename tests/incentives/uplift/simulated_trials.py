"""Simulated campaigns whose true uplifts are known."""

import csv
from unittest.mock import patch

import numpy as np

from shunlu.features.schema import Schema
from shunlu.incentives.uplift.findings import artifact_of
from shunlu.incentives.uplift.pipeline import train
from shunlu.incentives.uplift.reading import TrialData
from shunlu.incentives.uplift.trial import Trial
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.models.repository import Version

CITIES = ("oslo", "porto", "xian")
SCHEMA = Schema(("loyalty", "thrift", "city"), {"city": {c: at for at, c in enumerate(CITIES)}})


def users(rows, seed):
    """A twentieth have no loyalty on record."""
    random = np.random.default_rng(seed)
    features = np.column_stack([random.random((rows, 2)), random.integers(3, size=rows)])
    features[random.random(rows) < 0.05, 0] = np.nan
    return features.astype(np.float32)


def baseline(features):
    return 0.1 + 0.4 * np.nan_to_num(features[:, 0], nan=0.5)


def uplift(features):
    """The loyal order anyway. The small coupon moves the thrifty, and the big one moves Porto."""
    return np.column_stack([0.4 * (features[:, 1] > 0.5), 0.45 * (features[:, 2] == 1) - 0.05])


def campaign(rows, seed=0, effect=uplift, money=False, confounded=False):
    """If `confounded`, the loyal are far likelier to be treated."""
    random, features = np.random.default_rng([seed, 1]), users(rows, seed)
    is_treated = random.random(rows) < (2 * baseline(features) - 0.1 if confounded else 2 / 3)
    arms = is_treated * random.integers(1, 3, rows)
    means = baseline(features) + np.insert(effect(features), 0, 0, axis=1)[np.arange(rows), arms]
    outcomes = 1e5 * random.normal(means, 0.2) if money else 1.0 * (random.random(rows) < means)
    return Trial(SCHEMA, ("none", "small", "big"), "ordered", money, features, arms, outcomes)


def no_effect(features):
    return np.zeros((len(features), 2))


def single_validation_fold():
    """Small data otherwise tunes its trees on three folds, which doubles a study's time."""
    return patch("shunlu.incentives.uplift.regression.FEW_ROWS", 0)


def study_of(trial, *learners, later=None, **settings):
    with single_validation_fold():
        return train(TrialData(trial, trial, later, []), learners, **settings)


def model_of(study):
    return UpliftModel(Version("uplift", 0, *artifact_of(study)))


def records(trial):
    """The rows of a user's file."""
    return [
        {
            "user_id": f"{row:05}",
            "loyalty": "" if np.isnan(loyalty) else f"{loyalty:.4f}",
            "thrift": f"{thrift:.4f}",
            "city": CITIES[int(city)].title(),
            "coupon": trial.arm_names[trial.arms[row]],
            "ordered": f"{trial.outcomes[row]:g}",
            "used": "yes" if trial.arms[row] and trial.outcomes[row] else "",
            "sent": f"2027-03-{1 + row * 30 // len(trial):02}",
        }
        for row, (loyalty, thrift, city) in enumerate(trial.features)
    ]


def write(path, rows, **dialect):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path
