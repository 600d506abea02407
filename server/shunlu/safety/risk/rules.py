"""Scores risks with no model: the base odds, times an odds ratio for each history and cue."""

import math

from shunlu.safety.classifier import logit
from shunlu.safety.conversation import (
    CONVERSATION_FEATURES,
    CONVERSATION_SENTENCES,
    Party,
    call_feature,
    chat_feature,
)
from shunlu.safety.cues import Cue
from shunlu.safety.explanations import Reason, Wording, base_rate
from shunlu.safety.labels import RISKS
from shunlu.safety.risk.booking import OUTCOME_PHRASES, Booking, History
from shunlu.safety.settings import UsualRates

# These odds ratios are set by judgement, not from data. A repeated cue counts once.
_CUE_RATIOS = {
    "cancellation": {Cue.CANCEL: 5, Cue.CANNOT_COME: 8},
    "complaint": {Cue.PAYMENT: 2, Cue.OTHERS: 2},
    "incident": {Cue.DISTRESS: 20},
    "off_platform_deal": {Cue.PHONE: 4, Cue.PAYMENT: 8, Cue.CANCEL: 2},
    "detour": {Cue.OTHERS: 8},
}
_COLUMNS = {
    cue: [
        CONVERSATION_FEATURES.index(name)
        for name in (*(chat_feature(party, cue) for party in Party), call_feature(cue))
    ]
    for cue in Cue
}
_WORDING = Wording(CONVERSATION_SENTENCES)


def rule_reasons(booking: Booking, usual: UsualRates) -> dict[str, list[Reason]]:
    """Returns the reasons for each of RISKS, whose contributions sum to its log odds."""
    said, found = booking.conversation.features(), {}
    for at, risk in enumerate(RISKS):
        rate, reasons = getattr(usual, risk), _cue_reasons(risk, said)
        for party, history in ((Party.DRIVER, booking.driver), (Party.RIDER, booking.rider)):
            if history and history.trips:
                bookings = "1 booking" if history.trips == 1 else f"{history.trips:,} bookings"
                sentence = (
                    f"{history[1 + at]:,} of the {party}'s {bookings} led to {OUTCOME_PHRASES[at]}."
                )
                code = f"{party}_{History._fields[1 + at]}".upper()
                reasons.append(Reason(code, sentence, history_log_ratio(history, risk, rate)))
        reasons.sort(key=lambda reason: -(reason.contribution or 0))
        found[risk] = [*reasons, base_rate(logit(rate))]
    return found


def history_log_ratio(history: History, risk: str, usual_rate: float) -> float:
    """Compares observed with expected events, smoothed so that one never doubles the odds."""
    return math.log((history[1 + RISKS.index(risk)] + 1) / (history.trips * usual_rate + 1))


def cue_features(risk: str, said: list[float]) -> list[str]:
    """Names the conversation features that are present and raise that risk."""
    columns = (at for cue in _CUE_RATIOS[risk] for at in _COLUMNS[cue])
    return [CONVERSATION_FEATURES[at] for at in columns if said[at] > 0]


def _cue_reasons(risk: str, said: list[float]) -> list[Reason]:
    return [
        _WORDING.reason(CONVERSATION_FEATURES[heard[0]], said[heard[0]], math.log(ratio))
        for cue, ratio in _CUE_RATIOS[risk].items()
        if (heard := [at for at in _COLUMNS[cue] if said[at] > 0])
    ]
