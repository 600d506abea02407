"""Training the model of who is responsible, and testing it against the rules."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.learning.bootstrap import Estimate
from shunlu.safety.classifier import LAYOUT_VERSION
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.disputes.evidence import (
    EVIDENCE_FEATURES,
    EVIDENCE_SENTENCES,
    TIMING_FEATURES,
    TRACK_FEATURES,
    Facts,
    facts_of,
)
from shunlu.safety.disputes.responsibility import (
    RESPONSIBILITY,
    VERDICTS,
    DisputeModelConfig,
    decide,
    kind_of,
)
from shunlu.safety.disputes.rules import Verdict, distress, judge_by_rules
from shunlu.safety.explanations import Wording
from shunlu.safety.settings import DisputeSettings
from shunlu.safety.training.classifier import export_classifier
from shunlu.safety.training.dispute_data import DisputeData
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.measures import proportion, shown
from shunlu.safety.training.results import SafetyTrainResult, Tested, completed
from shunlu.safety.training.targets import Design, Training, first_test_row, varying

# Of labelled cases of one kind, for the model to judge that kind.
MIN_OF_A_KIND = 20

_PARTS = (*TRACK_FEATURES.values(), CHAT_FEATURES, CALL_FEATURES, *zip(TIMING_FEATURES))


def train_responsibility(
    data: DisputeData, training: Training, settings: DisputeSettings
) -> SafetyTrainResult:
    facts = [facts_of(case, settings.near_m) for case in data.cases]
    design, notes = _design(facts, training), list(data.notes)
    wording = Wording({name: EVIDENCE_SENTENCES[name] for name in design.names})
    earlier, tested = design.features[design.earlier], {}
    for outcome, target in data.targets.items():
        fitted = attempt(design.fit, target, training)
        if isinstance(fitted, InvalidInput):
            notes.append(f"Left out {outcome}: {fitted}")
            continue
        held_out = target.examples(design.features, design.test)
        rules = distil(fitted.chances, earlier, held_out, design.names, wording)
        tested[outcome] = Tested(target, fitted, held_out, rules)
    if len(tested) < 2:
        raise InvalidInput("TOO_FEW_LABELS", notes[-1].removeprefix("Left out "))

    any_target = next(iter(data.targets.values()))
    seen = Counter(kind_of(data.cases[at]) for at in any_target.labelled(design.earlier))
    kinds = sorted(kind for kind, count in seen.items() if count >= MIN_OF_A_KIND)
    if not kinds:
        message = f"training needs {MIN_OF_A_KIND} labelled cases of one kind before the test."
        raise InvalidInput("TOO_FEW_LABELS", message)

    test = any_target.labelled(design.test).tolist()
    truth = [max(VERDICTS, key=lambda outcome: data.targets[outcome].values[at]) for at in test]
    ruled = [judge_by_rules(facts[at], settings)[0] for at in test]
    modelled = [
        verdict if kind_of(data.cases[at]) in kinds and not distress(facts[at]) else by_rule
        for at, verdict, by_rule in zip(test, _verdicts(tested, settings), ruled, strict=True)
    ]
    metrics = {
        name: _figures(verdicts, [VERDICTS[each] for each in truth], any_target.weights[test])
        for name, verdicts in (("model", modelled), ("rules", ruled))
    }
    table = [
        ["by", "decided", "right, of those"],
        *(
            [name, *(shown(each, ".1%") for each in found.values())]
            for name, found in metrics.items()
        ),
    ]
    models, rules_of = (
        {o: t.fitted for o, t in tested.items()},
        {o: t.rules for o, t in tested.items()},
    )
    artifact = export_classifier(RESPONSIBILITY, design.names, models, earlier, wording, rules_of)
    artifact = completed(
        artifact, DisputeModelConfig(LAYOUT_VERSION, settings.near_m, kinds), tested, metrics
    )
    caption = f"On the last {len(test):,} labelled cases, with 95% intervals:"
    return SafetyTrainResult(artifact, tested, notes, caption, table)


def loses_to_rules(trained: SafetyTrainResult) -> bool:
    """It decides no more cases than they do, and is clearly wrong more often."""
    ours, theirs = (trained.artifact.manifest.metrics[name] for name in ("model", "rules"))
    decides_more = ours["decided"]["value"] > theirs["decided"]["value"]
    return not decides_more and bool(ours["right"]["high"] < theirs["right"]["value"])


def _design(facts: Sequence[Facts], training: Training) -> Design:
    features = np.array([[*each.values()] for each in facts], np.float32)
    cut = first_test_row(len(facts), training)
    is_used = varying(features[:cut])
    if not is_used.any():
        raise InvalidInput("NO_FEATURES", "the evidence is the same in every case.")
    names = [name for name, used in zip(EVIDENCE_FEATURES, is_used, strict=True) if used]
    return Design(names, features[:, is_used], cut, _PARTS)


def _verdicts(tested: Mapping[str, Tested], settings: DisputeSettings) -> list[Verdict]:
    scores = (each.fitted.raw_scores(each.held_out.features).tolist() for each in tested.values())
    rows = (dict(zip(tested, row, strict=True)) for row in zip(*scores, strict=True))
    return [decide(row, settings.sure_from)[0] for row in rows]


def _figures(
    verdicts: Sequence[Verdict], truth: Sequence[Verdict], weights: NDArray[np.float64]
) -> dict[str, Estimate]:
    is_decided = np.array([verdict is not Verdict.NEEDS_REVIEW for verdict in verdicts], bool)
    is_right = np.array([ours is true for ours, true in zip(verdicts, truth, strict=True)], bool)
    return {
        "decided": proportion(is_decided, weights),
        "right": proportion(is_right[is_decided], weights[is_decided]),
    }
