"""Turns chat and calls into features. Text becomes cues on arrival, and is never kept.

    so_far = Conversation()
    so_far = so_far.merged(Conversation(messages=(message(Party.RIDER, time_s, text),)))
    so_far.features(until_s)  # One number for each of CONVERSATION_FEATURES.

Batches may be merged twice and in any order. msgspec can store a Conversation.
"""

import math
from collections.abc import Callable
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from shunlu.limits import check_at_most
from shunlu.safety.cues import Cue, cues_in

MAX_TEXT_CHARACTERS = 20_000
# This limits messages and calls separately. Distress is kept first, then cues, then the latest.
MAX_KEPT = 200


class Party(StrEnum):
    DRIVER = "driver"
    RIDER = "rider"


class Contact(msgspec.Struct, frozen=True, array_like=True, order=True, gc=False):
    """A contact is one message or one call, with its cues as bits."""

    time_s: float
    party: Party
    cues: int
    duration_s: float = 0.0
    has_text: bool = True
    corrected: int = 0
    """A chat model set or cleared these bits of `cues`, against the word lists."""

    def as_listed(self) -> "Contact":
        """Undoes the corrections, so that a resent message is recognised whatever has read it."""
        if not self.corrected:
            return self
        return replace(self, cues=self.cues ^ self.corrected, corrected=0)


Correction = Callable[[str, Cue], Cue]
"""This takes a text with the word lists' cues, and returns its cues by a chat model."""


def message(
    sender: Party, time_s: float, text: str, field: str = "text", correct: Correction | None = None
) -> Contact:
    cues, corrected = _cues(text, field, correct)
    return Contact(time_s, sender, cues, corrected=corrected)


def phone_call(
    caller: Party,
    time_s: float,
    duration_s: float,
    transcript: str = "",
    field: str = "transcript",
    correct: Correction | None = None,
) -> Contact:
    """An unanswered call lasts 0 s."""
    cues, corrected = _cues(transcript, field, correct)
    return Contact(time_s, caller, cues, duration_s, bool(transcript), corrected)


def check_length(text: str, field: str) -> None:
    check_at_most(len(text), MAX_TEXT_CHARACTERS, "characters", field)


def _cues(text: str, field: str, correct: Correction | None) -> tuple[int, int]:
    if not text:
        return 0, 0
    check_length(text, field)
    listed = cues_in(text)
    cues = correct(text, listed) if correct else listed
    return int(cues), int(cues) ^ int(listed)


_TOPICS = {
    Cue.PHONE: "gave a phone number or another way to talk",
    Cue.PAYMENT: "spoke of paying outside the app",
    Cue.CANCEL: "asked for a cancellation",
    Cue.OTHERS: "spoke of fetching someone else",
    Cue.ROUTE_DOUBT: "questioned the route",
    Cue.ROUTE_REASON: "gave a reason to leave the route or to stop",
    Cue.DISTRESS: "asked for help",
    Cue.CANNOT_COME: "spoke of not coming",
}
_BITS = tuple(map(int, _TOPICS))


def chat_feature(party: Party, cue: Cue) -> str:
    return f"chat_{party}_{cue.name}".lower()


def call_feature(cue: Cue) -> str:
    return f"calls_{cue.name}".lower()


_CHAT_SENTENCES = {
    name: sentence
    for party in Party
    for name, sentence in (
        (f"chat_{party}_messages", f"The {party} sent {{value}} message(s)."),
        *(
            (chat_feature(party, cue), f"The {party} {topic} in {{value}} message(s).")
            for cue, topic in _TOPICS.items()
        ),
    )
}
_CALL_SENTENCES = {
    **{f"calls_by_{party}": f"The {party} called {{value}} time(s)." for party in Party},
    **{
        f"calls_by_{party}_unanswered": f"{{value}} of the {party}'s calls went unanswered."
        for party in Party
    },
    "calls_total_s": "The calls lasted {value} seconds in all.",
    "calls_longest_s": "The longest call lasted {value} seconds.",
    **{
        call_feature(cue): f"Someone {topic} in {{value}} call(s)."
        for cue, topic in _TOPICS.items()
    },
}
CONVERSATION_SENTENCES = _CHAT_SENTENCES | _CALL_SENTENCES
CHAT_FEATURES, CALL_FEATURES = tuple(_CHAT_SENTENCES), tuple(_CALL_SENTENCES)
CONVERSATION_FEATURES = (*CHAT_FEATURES, *CALL_FEATURES)

Contacts = tuple[Contact, ...]


class Conversation(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """None means unknown and gives NaN features. Empty means silence and gives zeros."""

    messages: Contacts | None = None
    calls: Contacts | None = None

    def merged(self, other: "Conversation") -> "Conversation":
        return Conversation(_union(self.messages, other.messages), _union(self.calls, other.calls))

    def features(self, until_s: float = math.inf) -> list[float]:
        """Computes CONVERSATION_FEATURES from what was said up to that time."""
        return _chat_features(self.messages, until_s) + _call_features(self.calls, until_s)


def _union(ours: Contacts | None, theirs: Contacts | None) -> Contacts | None:
    if ours is None and theirs is None:
        return None
    distinct: dict[Contact, Contact] = {}
    for contact in (*(ours or ()), *(theirs or ())):
        listed = contact.as_listed()
        if (known := distinct.setdefault(listed, contact)).cues != contact.cues:
            cues = known.cues | contact.cues  # A cue that was once found is never taken back.
            distinct[listed] = replace(listed, cues=cues, corrected=cues ^ listed.cues)
    in_order = sorted(distinct.values())
    return tuple(in_order if len(in_order) <= MAX_KEPT else _most_telling(in_order))


def _most_telling(in_order: list[Contact]) -> list[Contact]:
    """Each party's first call for help outlasts even later ones, since it dates the alert."""
    distress = int(Cue.DISTRESS)
    firsts = {each.party: each for each in reversed(in_order) if each.cues & distress}.values()
    ranked = sorted(in_order, key=lambda x: (x in firsts, x.cues & distress, x.cues > 0))
    return sorted(ranked[-MAX_KEPT:])


def _chat_features(messages: Contacts | None, until_s: float) -> list[float]:
    if messages is None:
        return [math.nan] * len(CHAT_FEATURES)
    features: list[float] = []
    for party in Party:
        sent = [each for each in messages if each.party is party and each.time_s <= until_s]
        features += len(sent), *_cue_counts(sent)
    return features


def _call_features(calls: Contacts | None, until_s: float) -> list[float]:
    if calls is None:
        return [math.nan] * len(CALL_FEATURES)
    made = [call for call in calls if call.time_s <= until_s]
    by_party = [[call.duration_s for call in made if call.party is party] for party in Party]
    lengths_s = [call.duration_s for call in made]
    is_unheard = any(lengths_s) and not any(call.has_text for call in made)
    return [
        *map(len, by_party),
        *(each.count(0) for each in by_party),
        sum(lengths_s),
        max(lengths_s, default=0),
        *([math.nan] * len(_BITS) if is_unheard else _cue_counts(made)),
    ]


def _cue_counts(contacts: list[Contact]) -> list[int]:
    cued = [each.cues for each in contacts if each.cues]
    return [sum(cues & bit > 0 for cues in cued) for bit in _BITS] if cued else [0] * len(_BITS)
