"""Decides who is responsible, by a model if there is one and otherwise by the rules."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of
from shunlu.models.monitor import InputMonitor
from shunlu.models.repository import Version
from shunlu.safety.classifier import LAYOUT_VERSION, Classifier, sigmoid
from shunlu.safety.conversation import CONVERSATION_FEATURES
from shunlu.safety.disputes.evidence import EVIDENCE_FEATURES, Evidence, facts_of
from shunlu.safety.disputes.rules import (
    NO_INDEPENDENT_EVIDENCE,
    RIDER_CAME,
    Verdict,
    both_came,
    judge_by_rules,
    signs_of_distress,
)
from shunlu.safety.explanations import RULES, Reason
from shunlu.safety.labels import RESPONSIBLE
from shunlu.safety.settings import DisputeSettings

RESPONSIBILITY = "responsibility"
VERDICTS = dict(zip(RESPONSIBLE, (Verdict.DRIVER, Verdict.RIDER, Verdict.NEITHER), strict=True))
_SAID = frozenset(CONVERSATION_FEATURES)


class DisputeModelConfig(msgspec.Struct, frozen=True):
    version: int
    near_m: float
    """The model's features were measured with this radius."""
    kinds: list[str]
    """The model has trained on enough cases of each of these kinds; see `kind_of`."""


class DisputeModel:
    def __init__(self, version: Version) -> None:
        self.trees = Classifier(version)
        self.config = config_of(version, DisputeModelConfig, LAYOUT_VERSION, RESPONSIBILITY)
        if {*self.trees.features} - {*EVIDENCE_FEATURES} or {*self.trees.outcomes} - {*VERDICTS}:
            raise InvalidInput("BAD_MODEL", f"{version} has an unknown feature or outcome.")
        self.monitor = InputMonitor(self.trees.name, self.trees.features, self.trees.inputs, ())


class Judgement(NamedTuple):
    verdict: Verdict
    reasons: list[Reason]
    source: str = RULES
    probabilities: Mapping[Verdict, float] = {}
    contributions: Sequence[Reason] = ()
    raw_score: float = 0.0
    fallback: str = ""


def kind_of(evidence: Evidence) -> str:
    return f"cancellations by the {evidence.cancelled_by}" if evidence.cancelled_by else "rides"


def judge(evidence: Evidence, model: DisputeModel | None, settings: DisputeSettings) -> Judgement:
    if distress := signs_of_distress(evidence):
        return Judgement(Verdict.NEEDS_REVIEW, distress)
    facts = facts_of(evidence, settings.near_m)
    verdict, reasons = judge_by_rules(facts, settings)
    ruled = Judgement(verdict, reasons)
    if model is None:
        return ruled
    trees = model.trees
    if kind_of(evidence) not in model.config.kinds:
        return ruled._replace(fallback=f"{trees.name} has seen too few {kind_of(evidence)}.")
    is_near_the_same = model.config.near_m == settings.near_m
    inputs = facts if is_near_the_same else facts_of(evidence, model.config.near_m)
    row = [inputs[name] for name in trees.features]
    unheard = [math.nan if name in _SAID else inputs[name] for name in trees.features]
    rows = np.array([row, unheard], np.float32)
    try:
        scores, unheard_scores = (
            dict(zip(trees.outcomes, each, strict=True)) for each in trees.raw_scores(rows).tolist()
        )
    except InvalidInput as error:
        return ruled._replace(fallback=str(error))
    model.monitor.observe(rows[:1])

    verdict, probabilities = decide(scores, settings.sure_from)
    # Blame must stand without the conversation, by the model itself or by the rules.
    confirmed = Verdict.NEITHER, ruled.verdict, decide(unheard_scores, settings.sure_from)[0]
    if verdict is Verdict.NEEDS_REVIEW:
        said = Reason("MODEL_UNSURE", "The evidence is not clear enough to say who was at fault.")
    elif verdict is Verdict.RIDER and facts["cancelled_by_rider"] and both_came(facts, settings):
        verdict, said = Verdict.NEEDS_REVIEW, RIDER_CAME
    elif verdict not in confirmed:
        verdict, said = Verdict.NEEDS_REVIEW, NO_INDEPENDENT_EVIDENCE
    else:
        sentence = (
            f"In such cases the answer is {verdict} {probabilities[verdict]:.0%} of the time."
        )
        said = Reason("MODEL_SURE", sentence)
    fired = [x for x in ruled.reasons if not x.code.endswith("_EVIDENCE") and x.code != said.code]
    likeliest = max(scores, key=scores.__getitem__)
    contributions = trees.reasons(row, likeliest)
    return Judgement(
        verdict, [said, *fired], trees.name, probabilities, contributions, scores[likeliest]
    )


def decide(scores: Mapping[str, float], sure_from: float) -> tuple[Verdict, dict[Verdict, float]]:
    """Decides from one-versus-rest log odds.

    The best verdict must reach `sure_from` both before and after the probabilities are normalised.
    """
    alone = {VERDICTS[outcome]: max(sigmoid(score), 1e-9) for outcome, score in scores.items()}
    probabilities = {each: alone.get(each, 0) / sum(alone.values()) for each in VERDICTS.values()}
    best = max(alone, key=alone.__getitem__)
    is_sure = min(alone[best], probabilities[best]) >= sure_from
    return best if is_sure else Verdict.NEEDS_REVIEW, probabilities
