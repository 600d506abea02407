"""Trains each scene's ranker on the logs, and tests it against the rule on later requests."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from shunlu._native import CHANNELS
from shunlu.errors import InvalidInput, attempt
from shunlu.learning.bootstrap import (
    Estimate,
    Statistic,
    bootstrap,
    bootstrap_mean,
    difference,
    weighted_mean,
)
from shunlu.learning.explaining import exact_explainer, surrogate_explainer
from shunlu.learning.importance import permutation_importance
from shunlu.learning.promotion import Holdout, training_period
from shunlu.learning.ranking_metrics import auc, ndcg_by_group
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.matching.ranking.rules import Scores, ScoringRule
from shunlu.matching.training.attributes import EVERY_FEATURE, FeatureChoice
from shunlu.matching.training.distillation import distil
from shunlu.matching.training.examples import (
    FeatureSource,
    LoggedData,
    logged_searches,
    read_logged_data,
)
from shunlu.matching.training.rankers import train_ranker
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Artifact, Manifest, Version
from shunlu.models.runtime import Model
from shunlu.tasks import Tasks


class SceneJob(NamedTuple):
    scene: str
    ranker: str
    rule: ScoringRule
    seed: int
    choice: FeatureChoice = EVERY_FEATURE


class SceneResult(NamedTuple):
    """Holds a trained ranker and its test set. It is plain data, so a Ray task can return it."""

    artifact: Artifact
    data: LoggedData
    test_scores: Scores


def holdout_of(data: LoggedData, scores: Scores, rule: ScoringRule) -> Holdout:
    """Returns the test requests for the promotion gate, without those that had no click."""
    test = data.split.test
    _, first_rows = np.unique(test.group_numbers(), return_index=True)
    has_click = np.bincount(test.group_numbers(), test.grades) > 0

    def mean_ndcg(scores: Scores) -> Statistic:
        return weighted_mean(ndcg_by_group(test, scores))

    def score(version: Version) -> Statistic:
        return mean_ndcg(data.model_scores(LearnedRanker(version)))

    return Holdout(
        metric="NDCG@5",
        higher_is_better=True,
        units="requests",
        times_s=data.test_times_s[first_rows[has_click]],
        model=mean_ndcg(scores),
        baseline_name="the rule",
        baseline=mean_ndcg(data.rule_scores(rule)),
        score=score,
    )


def train_scenes(
    source: FeatureSource, jobs: Sequence[SceneJob], tasks: Tasks
) -> Iterator[SceneResult | InvalidInput]:
    """Yields each job's result or error, so a scene that cannot be trained stops no other."""
    return tasks(_train_scene, source)(jobs)


def _train_scene(source: FeatureSource, job: SceneJob) -> SceneResult | InvalidInput:
    return attempt(_train, source, job)


def _train(source: FeatureSource, job: SceneJob) -> SceneResult:
    data = read_logged_data(source, job.scene, job.choice)
    split, test = data.split, data.split.test
    ranker = train_ranker(job.ranker, split.train, split.validation, job.seed)
    model = Model(job.ranker, ranker.onnx, test.names)
    scores = model.score(test.features)
    holdout = holdout_of(data, scores, job.rule)
    ours, rules, weights = holdout.model, holdout.baseline, np.ones(len(holdout.times_s))
    metrics = {
        "auc": auc(test, scores),
        "ndcg_at_5_model": bootstrap(ours, weights),
        "ndcg_at_5_rule": bootstrap(rules, weights),
        "ndcg_at_5_gain": bootstrap(difference(ours, rules), weights),
    }
    manifest = Manifest(
        features=list(test.names),
        parameters={"ranker": job.ranker, "codes": data.schema.codes, **ranker.parameters},
        data={
            "logs": source.logs.folder.resolve().name,
            "scene": job.scene,
            "simulated": source.logs.simulated,
            **{f"{name}_rows": len(part) for name, part in split.parts().items()},
            **training_period(data.times_s[: -len(test)]),
        },
        metrics={name: asdict(estimate) for name, estimate in metrics.items()}
        | {
            "importance": permutation_importance(model.score, split.validation.features, test.names)
        },
        inputs=distributions_of(test.names, split.train.features, test.categorical),
    )
    searches = logged_searches(source, job.scene, data.schema, before_s=data.test_times_s[0])
    coarse = distil(searches, model, data.schema, "logit")
    if ranker.forest:
        explainer = exact_explainer(ranker.forest, "logit")
    else:
        rows = split.train.features
        explainer = surrogate_explainer(rows, model.score(rows), test.categorical_columns, "logit")
    return SceneResult(
        Artifact(manifest, ranker.onnx, {**coarse.arrays, **explainer}), data, scores
    )


def channel_recall(data: LoggedData) -> dict[str, Estimate]:
    """Returns the share of the test set's accepted items that each recall channel had found."""
    found_by = [text.split(";") for text in data.test_channels[data.split.test.labels]]
    # A channel that found nothing at all was not running.
    ran = {name for text in set(data.test_channels) for name in text.split(";")}
    return {
        name: bootstrap_mean(np.array([name in names for names in found_by]))
        for name in CHANNELS
        if name in ran
    }
