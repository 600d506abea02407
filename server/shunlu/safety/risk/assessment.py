"""Gives the five risk probabilities of a booking, and the guidance that they select."""

import math
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.models.monitor import NO_FAULTS, InputFaults
from shunlu.safety.classifier import logit, sigmoid
from shunlu.safety.conversation import Party
from shunlu.safety.explanations import RULES, Reason
from shunlu.safety.risk.booking import Booking
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.risk.rules import cue_features, rule_reasons
from shunlu.safety.settings import RiskSettings

LANGUAGES = ("en", "zh")


class Risk(NamedTuple):
    raw_score: float
    source: str
    is_high: bool
    reasons: list[Reason]

    @property
    def probability(self) -> float:
        return sigmoid(self.raw_score)


class Guidance(NamedTuple):
    risk: str
    code: str
    audience: Party
    texts: tuple[str, str]
    """There is one text for each of LANGUAGES."""


# The texts accuse no one, since most who see them meant no harm.
GUIDANCE = (
    Guidance(
        "off_platform_deal",
        "STAY_ON_PLATFORM",
        Party.DRIVER,
        (
            "Keep the booking and its payment in the app. We can only help with trips made here.",
            "请在平台内完成订单和收款。线下交易的行程无法获得平台保障。",
        ),
    ),
    Guidance(
        "off_platform_deal",
        "STAY_ON_PLATFORM",
        Party.RIDER,
        (
            "Pay only in the app, and do not cancel in order to ride privately. "
            "We can only help with trips made here.",
            "请只在平台内付款。取消订单后私下乘车将无法获得平台保障。",
        ),
    ),
    Guidance(
        "detour",
        "NO_UNBOOKED_PICKUPS",
        Party.DRIVER,
        (
            "Take only the riders who are booked on this trip, and keep to the agreed stops.",
            "请只搭载本行程已预订的乘客。请勿绕路接送他人。",
        ),
    ),
)


class Assessment(NamedTuple):
    risks: dict[str, Risk]
    notes: list[str]
    fallback: str
    faults: InputFaults = NO_FAULTS

    @property
    def guidance(self) -> list[Guidance]:
        return [each for each in GUIDANCE if self.risks[each.risk].is_high]


def assess(
    booking: Booking, model: RiskModel | None, settings: RiskSettings, *, explain: bool = False
) -> Assessment:
    """The rules answer for each risk that the model does not."""
    margin, risks = math.log(settings.high_odds_ratio), {}
    for risk, reasons in rule_reasons(booking, settings.usual).items():
        score = sum(reason.contribution or 0 for reason in reasons)
        is_high = score >= logit(getattr(settings.usual, risk)) + margin
        risks[risk] = Risk(score, RULES, is_high, reasons if is_high or explain else [])
    if model is None:
        return Assessment(risks, [], "")

    row, notes = model.row(booking)
    rows = np.array([row], np.float32)
    try:
        (scores,) = model.trees.raw_scores(rows).tolist()
    except InvalidInput as error:
        return Assessment(risks, notes, str(error))
    model.monitor.observe(rows)
    for risk, score in zip(model.trees.outcomes, scores, strict=True):
        is_high = score >= model.base_log_odds[risk] + margin
        if risks[risk].is_high and not is_high and _ignores_cues(model, booking, risk):
            notes.append(
                f"The rules gave {risk}: the model has not learned from such chat or calls."
            )
            continue
        reasons = model.trees.reasons(row, risk) if is_high or explain else []
        risks[risk] = Risk(score, model.trees.name, is_high, reasons)
    return Assessment(risks, notes, "", model.monitor.faults(row))


def _ignores_cues(model: RiskModel, booking: Booking, risk: str) -> bool:
    """A model that was trained without chat must not suppress a call for help, or guidance."""
    heard = cue_features(risk, booking.conversation.features())
    return bool(heard) and model.trees.explainers[risk].split_features.isdisjoint(heard)
