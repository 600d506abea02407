"""Trains a ranker on the logs, and judges it against the rule on requests that came later."""

from dataclasses import asdict, dataclass

import numpy as np

from shunlu._native import CHANNELS
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.matching.ranking.rules import ScoringRule
from shunlu.matching.training.comparison import evaluate, paired_gain
from shunlu.matching.training.distillation import distil
from shunlu.matching.training.examples import FeatureSource, Sample
from shunlu.matching.training.rankers import train_ranker
from shunlu.models.repository import Artifact, Manifest
from shunlu.models.runtime import Model


@dataclass(frozen=True)
class RankerTrainResult:
    artifact: Artifact
    ndcg: dict[str, Estimate]
    """NDCG@5 on the test part: of the model, of the rule, and their difference."""

    @property
    def loses_to_rule(self) -> bool:
        return self.ndcg["gain"].high < 0


def train(
    source: FeatureSource, sample: Sample, scene: str, kind: str, rule: ScoringRule, seed: int
) -> RankerTrainResult:
    split = sample.split
    test = split.test
    ranker = train_ranker(kind, split.train, split.validation, seed)
    model = Model(kind, ranker.onnx, test.names)
    scores, the_rules = model.score(test.features), sample.scores_of(rule)
    ours = evaluate(test, scores, are_probabilities=False)
    ndcg = {
        "model": ours.ndcg,
        "rule": evaluate(test, the_rules, are_probabilities=False).ndcg,
        "gain": paired_gain(test, scores, the_rules),
    }
    manifest = Manifest(
        features=list(test.names),
        parameters={"ranker": kind, "seed": seed, **ranker.parameters},
        data={
            "logs": source.logs.folder.resolve().name,
            "scene": scene,
            "simulated": source.logs.simulated,
            **{f"{name}_rows": len(part) for name, part in split.parts().items()},
        },
        metrics={"auc": asdict(ours.auc), **{f"ndcg_at_5_{k}": asdict(v) for k, v in ndcg.items()}},
    )
    coarse = distil(source, scene, model, sample.testing_from_s)
    return RankerTrainResult(Artifact(manifest, ranker.onnx, coarse.arrays), ndcg)


def channel_recall(sample: Sample) -> dict[str, Estimate]:
    """Of the test part's accepted items, the share that each channel had found."""
    found_by = [text.split(";") for text in sample.channels[sample.split.test.labels]]
    # A channel that found nothing at all was not running.
    ran = {name for text in set(sample.channels) for name in text.split(";")}
    return {
        name: bootstrap_mean(np.array([name in names for names in found_by]))
        for name in CHANNELS
        if name in ran
    }
