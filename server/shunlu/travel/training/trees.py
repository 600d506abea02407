"""The ranker that needs no torch: LambdaMART."""

import lightgbm
import numpy as np

from shunlu.learning.boosting import boost
from shunlu.learning.trees import export_trees
from shunlu.travel.recall import FEATURES
from shunlu.travel.training.lists import RankingLists

TREES = 150


def fit_trees(lists: RankingLists, seed: int) -> bytes:
    train, validation = (_dataset(part) for part in lists.split())
    booster = boost(
        train,
        TREES,
        validation,
        objective="lambdarank",
        eval_at=[5],
        lambdarank_truncation_level=8,
        learning_rate=0.1,
        num_leaves=24,
        min_data_in_leaf=min(200, len(lists.rows) // 4),
        lambda_l2=10,
        feature_fraction=0.5,
        max_bin=63,
        early_stopping_round=25,
        seed=seed,
    )
    sample = lists.features[-100:].reshape(-1, len(FEATURES))
    return export_trees(booster, sample).SerializeToString()


def _dataset(lists: RankingLists) -> lightgbm.Dataset:
    features = lists.features[lists.mask]
    # The relevance grade is the last step of the funnel that the impression reached.
    grades = (lists.labels * np.arange(1, lists.labels.shape[2] + 1)).max(axis=2)
    return lightgbm.Dataset(features, grades[lists.mask], group=lists.mask.sum(axis=1))
