"""Decides responsibility by rules. A missing fact is NaN, so no rule fires on it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from shunlu.safety.conversation import Party, call_feature, chat_feature
from shunlu.safety.cues import Cue
from shunlu.safety.disputes.evidence import Evidence, Facts
from shunlu.safety.explanations import Reason
from shunlu.safety.settings import DisputeSettings

_SHORT_OF_DROPOFF_M = 1000
_LONG_WAY_RATIO = 2.5


class Verdict(StrEnum):
    DRIVER = "driver"
    RIDER = "rider"
    NEITHER = "neither"
    NEEDS_REVIEW = "needs_review"


class Finding(NamedTuple):
    verdict: Verdict
    code: str
    sentence: str
    is_chat_only: bool = False
    """Nothing but words supports it, and words are easily misread."""


NO_INDEPENDENT_EVIDENCE = Reason(
    "NO_INDEPENDENT_EVIDENCE", "The positions and times do not confirm what was said."
)
RIDER_CAME = Reason("BOTH_AT_PICKUP", "Both came to the pickup, and the rider then cancelled.")


def judge_by_rules(facts: Facts, settings: DisputeSettings) -> tuple[Verdict, list[Reason]]:
    """The first group with more than words decides. Findings that disagree need a review."""
    is_cancelled = facts["cancelled_by_driver"] or facts["cancelled_by_rider"]
    found = [_PAYMENT] if _said(facts, Party.DRIVER, Cue.PAYMENT) else []
    for group in (_early, _at_fault, _without_cause) if is_cancelled else (_on_the_ride,):
        found += group(facts, settings)
        if not all(each.is_chat_only for each in found):
            break
    reasons = [Reason(each.code, each.sentence) for each in found]
    if not found:
        reasons.append(
            Reason("TOO_LITTLE_EVIDENCE", "The evidence does not show who was at fault.")
        )
    elif all(each.is_chat_only for each in found):
        reasons.append(NO_INDEPENDENT_EVIDENCE)
    elif any(each.verdict is not found[0].verdict for each in found):
        reasons.append(Reason("CONFLICTING_EVIDENCE", "The evidence points more than one way."))
    else:
        return found[0].verdict, reasons
    return Verdict.NEEDS_REVIEW, reasons


def signs_of_distress(evidence: Evidence) -> list[Reason]:
    """Looks past the end too, since a frightened person gets away first and writes afterwards."""
    said = *(evidence.conversation.messages or ()), *(evidence.conversation.calls or ())
    if any(contact.cues & Cue.DISTRESS for contact in said):
        return [Reason("DISTRESS", "Someone asked for help.")]
    if evidence.has_distress_alert:
        return [Reason("DISTRESS", "Someone asked for help while the trip was watched.")]
    return []


def both_came(facts: Facts, settings: DisputeSettings) -> bool:
    """A rider who came to the car and then left may have had a reason that we cannot see."""
    return all(facts[f"{party}_closest_m"] <= settings.near_m for party in Party)


def _early(facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    if facts["since_accepted_s"] <= settings.grace_s:
        sentence = (
            f"It was cancelled {facts['since_accepted_s']:.0f} seconds after it was accepted."
        )
        yield Finding(Verdict.NEITHER, "WITHIN_GRACE", sentence)
    if (notice_s := -facts["past_pickup_s"]) >= settings.notice_s:
        sentence = f"It was cancelled {_minutes(notice_s)} before the pickup."
        yield Finding(Verdict.NEITHER, "AMPLE_NOTICE", sentence)


def _at_fault(facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    for party, other in (tuple(Party), reversed(Party)):
        has_waited = facts[f"{party}_wait_s"] >= settings.wait_s
        if _said(facts, party, Cue.CANNOT_COME):
            yield _against(party, "COULD_NOT_COME", "wrote of not coming", is_chat_only=True)
        # Asking is fair after a wait, or when the other is not coming.
        elif (
            _said(facts, party, Cue.CANCEL)
            and facts[f"cancelled_by_{other}"]
            and not (has_waited or _said(facts, other, Cue.CANNOT_COME))
        ):
            asked = f"asked the {other} to cancel"
            yield _against(party, "ASKED_TO_CANCEL", asked, is_chat_only=True)
        else:
            continue
        yield from _stayed_away(party, facts, settings)
    yield from _at_the_pickup(facts, settings)


def _stayed_away(party: Party, facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    """Confirms a party's words by their phone: it was time to come, and they were not coming."""
    if (
        facts["past_pickup_s"] >= 0
        and facts[f"{party}_closest_m"] > settings.near_m
        and facts[f"{party}_progress_m"] <= settings.near_m
    ):
        away = f"was {facts[f'{party}_final_m']:,.0f} metres from the pickup, and coming no nearer"
        yield _against(party, "STAYED_AWAY", away)


def _at_the_pickup(facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    is_away = facts["driver_final_m"] > settings.near_m and not facts["driver_late_s"] >= 0
    late = ""
    if facts["driver_late_s"] >= settings.late_s:
        late = f"reached the pickup {_minutes(facts['driver_late_s'])} late"
    elif is_away and facts["past_pickup_s"] >= settings.late_s:
        late = f"had not come {_minutes(facts['past_pickup_s'])} after the agreed time"
    if late:
        yield _against(Party.DRIVER, "LATE", late)
        if _anyone_said(facts, Cue.ROUTE_REASON):
            yield Finding(Verdict.NEITHER, "HELD_UP", "Someone spoke of traffic or a closed road.")
    if facts["driver_wait_s"] >= settings.wait_s:
        waited = f"The driver waited {_minutes(facts['driver_wait_s'])} at the pickup"
        if both_came(facts, settings):
            yield Finding(
                Verdict.NEEDS_REVIEW, "BOTH_AT_PICKUP", f"{waited}, and the rider came there too."
            )
        else:
            yield Finding(Verdict.RIDER, "RIDER_NO_SHOW", f"{waited}, with no sign of the rider.")


def _without_cause(facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    """Blames whoever cancelled, if the evidence shows that the other gave no cause."""
    if facts["cancelled_by_driver"]:
        if facts["past_pickup_s"] < settings.wait_s or facts["driver_final_m"] >= 0:
            yield _against(Party.DRIVER, "CANCELLED", "cancelled without a full wait at the pickup")
        return
    is_coming = (
        facts["driver_final_m"] <= settings.near_m or facts["driver_progress_m"] > settings.near_m
    )
    # A rider who is at the pickup and cancels may have seen or heard something that we have not.
    is_away = facts["rider_final_m"] > settings.near_m or facts["past_pickup_s"] < -settings.wait_s
    if both_came(facts, settings):
        yield Finding(Verdict.NEEDS_REVIEW, RIDER_CAME.code, RIDER_CAME.sentence)
    elif is_coming and is_away and facts["past_pickup_s"] < settings.late_s:
        yield _against(Party.RIDER, "CANCELLED", "cancelled while the driver was there or coming")


def _on_the_ride(facts: Facts, settings: DisputeSettings) -> Iterator[Finding]:
    if _said(facts, Party.RIDER, Cue.ROUTE_REASON):
        return
    if (gap_m := facts["driver_dropoff_gap_m"]) >= _SHORT_OF_DROPOFF_M:
        yield _against(Party.DRIVER, "ENDED_AWAY", f"ended {gap_m:,.0f} metres from the drop-off")
    ratio = facts["driver_path_ratio"]
    if ratio >= _LONG_WAY_RATIO and not _anyone_said(facts, Cue.ROUTE_REASON):
        went = f"went {ratio:.1f} times the straight distance, and gave no reason"
        yield _against(Party.DRIVER, "LONG_WAY", went)


def _against(party: Party, code: str, action: str, *, is_chat_only: bool = False) -> Finding:
    sentence = f"The {party} {action}."
    return Finding(Verdict(party), f"{party.upper()}_{code}", sentence, is_chat_only)


_PAYMENT = _against(
    Party.DRIVER, "ASKED_FOR_PAYMENT", "wrote of paying outside the app", is_chat_only=True
)


def _said(facts: Facts, party: Party, cue: Cue) -> bool:
    """Looks in the chat alone, since a transcript does not say who spoke."""
    return facts[chat_feature(party, cue)] > 0


def _anyone_said(facts: Facts, cue: Cue) -> bool:
    return facts[call_feature(cue)] > 0 or any(_said(facts, party, cue) for party in Party)


def _minutes(seconds: float) -> str:
    minutes = round(seconds / 60)
    return "1 minute" if minutes == 1 else f"{minutes:,} minutes"
