"""Training the model of the risks, and testing it against the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.features.profiles import user_key
from shunlu.learning.bootstrap import Estimate, bootstrap
from shunlu.learning.ranking_metrics import weighted_auc
from shunlu.safety.classifier import LAYOUT_VERSION
from shunlu.safety.explanations import Wording
from shunlu.safety.risk.booking import BOOKING_SENTENCES, Booking, History
from shunlu.safety.risk.model import RISK, RiskModelConfig
from shunlu.safety.risk.rules import rule_reasons
from shunlu.safety.settings import UsualRates
from shunlu.safety.training.bookings import Histories
from shunlu.safety.training.classifier import export_classifier
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.fitting import Fitted
from shunlu.safety.training.measures import gain, mean, shown
from shunlu.safety.training.results import SafetyTrainResult, Tested, completed
from shunlu.safety.training.risk_data import RiskData
from shunlu.safety.training.targets import Design, Target, Training

# With fewer, trees know less than the rules do, and no test could show it.
MIN_POSITIVES = 20
# No one foresees people so well. A column has been written after the outcome.
_SUSPICIOUS_AUC = 0.97
_HEADER = ["risk", "rows", "happened", "predicted", "AUC", "AUC of the rules"]


def train_risk(data: RiskData, training: Training) -> SafetyTrainResult:
    """A risk with too few labels, or at which the rules are clearly better, stays with them."""
    design, notes = data.design, list(data.notes)
    wording = Wording(
        {name: BOOKING_SENTENCES[name] for name in design.names if name in BOOKING_SENTENCES},
        {name: list(codes) for name, codes in data.schema.codes.items()},
    )
    earlier, ruled = design.features[design.earlier], _rule_scores(data.bookings[design.test])
    tested, metrics, table, refusals = {}, {}, [_HEADER], []
    for risk, target in data.targets.items():
        fitted = attempt(_fit, design, target, training)
        if isinstance(fitted, InvalidInput):
            hint = " If what has no label did not happen, add --complete."
            refusals.append(f"{risk}: {fitted}{hint * (not (target.values == 0).any())}")
            continue
        held_out = target.examples(design.features, design.test)
        rules = distil(fitted.chances, earlier, held_out, design.names, wording)
        result = Tested(target, fitted, held_out, rules)
        figures = _figures(result, ruled[risk][target.labelled(design.test) - design.cut])
        rates = (
            f"{figures[name].value:.1%}" if len(held_out) else ""
            for name in ("happened", "predicted")
        )
        aucs = (shown(figures[name]) for name in ("auc", "rules_auc"))
        table.append([risk, f"{len(held_out):,}", *rates, *aucs])
        if figures["auc_gain"].high < 0:
            refusals.append(f"{risk}: the rules are clearly better than its model.")
        else:
            tested[risk], metrics[risk] = result, figures
            notes += _doubts(risk, result, figures, design)
    if not tested:
        raise InvalidInput("NO_MODEL", " ".join(refusals))
    notes += (f"The rules keep {refusal}" for refusal in refusals)

    models, rules_of = (
        {r: t.fitted for r, t in tested.items()},
        {r: t.rules for r, t in tested.items()},
    )
    artifact = export_classifier(RISK, design.names, models, earlier, wording, rules_of)
    artifact = artifact._replace(arrays={**artifact.arrays, **_history_arrays(data.histories)})
    usual = {risk: _usual_rate(each, design) for risk, each in tested.items()}
    layout = RiskModelConfig(LAYOUT_VERSION, data.timezone, data.schema, usual, _typical(design))
    caption = f"On the last {len(data.bookings) - design.cut:,} bookings, with 95% intervals:"
    return SafetyTrainResult(
        completed(artifact, layout, tested, metrics), tested, notes, caption, table
    )


def _fit(design: Design, target: Target, training: Training) -> Fitted:
    if (positives := int((target.values[design.earlier] > 0).sum())) < MIN_POSITIVES:
        message = (
            f"it happened {positives} times before the test, and a model needs {MIN_POSITIVES}."
        )
        raise InvalidInput("TOO_FEW_LABELS", message)
    return design.fit(target, training)


def _rule_scores(bookings: Sequence[Booking]) -> dict[str, NDArray[np.float64]]:
    usual = UsualRates()
    found = [rule_reasons(booking, usual) for booking in bookings]
    return {
        risk: np.array([sum(r.contribution or 0 for r in each[risk]) for each in found])
        for risk in UsualRates.model_fields
    }


def _figures(tested: Tested, rule_scores: NDArray[np.float64]) -> dict[str, Estimate]:
    happened, chances = tested.held_out.happened, tested.fitted.chances(tested.held_out.features)
    ours, theirs = weighted_auc(chances, happened), weighted_auc(rule_scores, happened)
    measures = {
        "auc": ours,
        "rules_auc": theirs,
        "auc_gain": gain(ours, theirs),
        "happened": mean(happened),
        "predicted": mean(chances),
        "brier": mean((chances - happened) ** 2),
    }
    return {
        name: bootstrap(each, tested.held_out.scaled_weights()) for name, each in measures.items()
    }


def _doubts(risk: str, tested: Tested, figures: dict[str, Estimate], design: Design) -> list[str]:
    doubts = []
    if figures["auc"].low > _SUSPICIOUS_AUC:
        strongest = design.names[tested.fitted.booster.feature_importance("gain").argmax()]
        doubts.append(
            f"{risk} is foreseen almost perfectly, mostly from {strongest}. If that is not known "
            "before the trip, choose the columns with --features."
        )
    happened, predicted = figures["happened"], figures["predicted"]
    if happened.high and (predicted.high < happened.low or predicted.low > happened.high):
        doubts.append(
            f"The rate of {risk} has moved: the test has {happened.value:.1%}, and the model "
            f"expects {predicted.value:.1%}. Train often, and with a small --test-share."
        )
    return doubts


def _usual_rate(tested: Tested, design: Design) -> float:
    examples = tested.target.examples(design.features, design.earlier)
    return float(np.average(examples.happened, weights=examples.weights))


def _typical(design: Design) -> list[float | None]:
    typical: list[float | None] = []
    for name, column in zip(design.names, design.features[design.earlier].T, strict=True):
        known = column[~np.isnan(column)]
        if 2 * len(known) < len(column):
            typical.append(None)
        elif name in design.categorical:
            typical.append(float(np.bincount(known.astype(int)).argmax()))
        else:
            typical.append(float(np.median(known)))
    return typical


def _history_arrays(histories: Histories) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for party, by_user in histories.items():
        counts = np.array([*by_user.values()], np.uint32).reshape(-1, len(History._fields))
        arrays[f"{party}_keys"] = np.array([*map(user_key, by_user)], np.uint64)
        arrays[f"{party}_histories"] = counts
    return arrays
