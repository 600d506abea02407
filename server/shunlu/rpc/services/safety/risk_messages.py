"""Converts the messages of safety_risk.proto to domain types."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from google.protobuf.message import Message

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, Place, checked_place
from shunlu.limits import MAX_ID_BYTES, check_at_most
from shunlu.rpc.services.converters import seconds
from shunlu.safety.conversation import Conversation, Party
from shunlu.safety.disputes.evidence import Evidence
from shunlu.safety.explanations import Reason
from shunlu.safety.labels import Label, LabelSource, checked_outcome
from shunlu.safety.risk.assessment import LANGUAGES
from shunlu.safety.risk.booking import Booking, History
from shunlu.safety.risk.user_profiles import UserHistory
from shunlu.safety.watch.points import Point
from shunlu.v1 import safety_risk_pb2 as pb

MAX_ATTRIBUTES = 1000
MAX_ATTRIBUTE_CHARACTERS = 1000
MAX_POSITIONS = 20_000

_SOURCES = {
    pb.Label.SOURCE_TICKET: LabelSource.TICKET,
    pb.Label.SOURCE_SURVEY: LabelSource.SURVEY,
    pb.Label.SOURCE_REVIEW: LabelSource.REVIEW,
}

KnownHistory = Callable[[Party, str], History | None]
Request = pb.AssessRiskRequest | pb.JudgeDisputeRequest


PARTIES = {pb.PARTY_DRIVER: Party.DRIVER, pb.PARTY_RIDER: Party.RIDER}


def reason_messages(reasons: Iterable[Reason]) -> list[pb.Reason]:
    return [
        pb.Reason(code=r.code, sentence=r.sentence, contribution=r.contribution) for r in reasons
    ]


def parse_party(party: "pb.Party.ValueType", field: str) -> Party:
    if party not in PARTIES:
        raise InvalidInput("BAD_VALUE", "must be PARTY_DRIVER or PARTY_RIDER.", field)
    return PARTIES[party]


def optional_time(sent: Message, name: str, at: str = "") -> float | None:
    return seconds(getattr(sent, name), at + name) if sent.HasField(name) else None


def required_time(sent: Message, name: str, at: str = "") -> float:
    if (time_s := optional_time(sent, name, at)) is None:
        raise InvalidInput("BAD_TIME", "is unset.", at + name)
    return time_s


def parse_booking(
    sent: pb.AssessRiskRequest,
    conversation: Conversation,
    datum: Datum,
    known: KnownHistory,
    now_s: float,
) -> Booking:
    def history_of(party: Party, user_id: str, given: pb.History) -> History | None:
        check_at_most(len(user_id.encode()), MAX_ID_BYTES, "bytes", f"{party}_id")
        if sent.HasField(field := f"{party}_history"):  # type: ignore[arg-type]
            return _history(given, f"{field}.")
        return known(party, user_id)

    check_at_most(len(sent.attributes), MAX_ATTRIBUTES, "entries", "attributes")
    attributes = dict(sent.attributes)
    longest = max(map(len, (*attributes, *attributes.values())), default=0)
    check_at_most(longest, MAX_ATTRIBUTE_CHARACTERS, "characters in one entry", "attributes")
    return Booking(
        history_of(Party.DRIVER, sent.driver_id, sent.driver_history),
        history_of(Party.RIDER, sent.rider_id, sent.rider_history),
        _place(sent, "pickup", datum),
        _place(sent, "dropoff", datum),
        optional_time(sent, "pickup_time"),
        optional_time(sent, "booked_time") or now_s,
        conversation,
        attributes,
    )


def parse_language(tag: str) -> int:
    """Returns the language's index in LANGUAGES."""
    if (bare := tag[:3].lower().rstrip("-_") or LANGUAGES[0]) not in LANGUAGES:
        raise InvalidInput("BAD_VALUE", f"is none of {', '.join(LANGUAGES)}.", "language")
    return LANGUAGES.index(bare)


def parse_evidence(
    sent: pb.JudgeDisputeRequest, conversation: Conversation, datum: Datum
) -> Evidence:
    check_at_most(len(sent.trip_id.encode()), MAX_ID_BYTES, "bytes", "trip_id")
    if (sent.driver_positions or sent.rider_positions) and not sent.HasField("pickup"):
        raise InvalidInput(
            "MISSING_PLACE", "is unset, and positions are measured from it.", "pickup"
        )
    return Evidence(
        required_time(sent, "end_time"),
        parse_party(sent.cancelled_by, "cancelled_by") if sent.cancelled_by else None,
        optional_time(sent, "accepted_time"),
        optional_time(sent, "pickup_time"),
        _place(sent, "pickup", datum),
        _place(sent, "dropoff", datum),
        _points(sent.driver_positions, datum, "driver_positions"),
        _points(sent.rider_positions, datum, "rider_positions"),
        conversation,
    ).checked()


def parse_label(sent: pb.Label, now_s: float) -> Label:
    if (source := _SOURCES.get(sent.source)) is None:
        raise InvalidInput("BAD_VALUE", "is unset, or unknown.", "source")
    if not sent.HasField("happened") and source is not LabelSource.TICKET:
        raise InvalidInput("MISSING_VALUE", "only a ticket may leave it unset.", "happened")
    happened = sent.happened or not sent.HasField("happened")
    time_s = optional_time(sent, "time") or now_s
    return Label(sent.trip_id, checked_outcome(sent.outcome), happened, source, time_s)


def parse_user_history(sent: pb.UserHistory, now_s: float) -> UserHistory:
    role, history = parse_party(sent.role, "role"), _history(sent.history, "history.")
    return UserHistory(sent.user_id, role, history, optional_time(sent, "time") or now_s)


def _history(sent: pb.History, at: str) -> History:
    return History._make(getattr(sent, name) for name in History._fields).checked(at)


def _place(sent: Request, name: Literal["pickup", "dropoff"], datum: Datum) -> Place | None:
    place = getattr(sent, name)
    return checked_place(place.lat, place.lng, None, datum, name) if sent.HasField(name) else None


def _points(sent: Sequence[pb.Whereabouts], datum: Datum, field: str) -> tuple[Point, ...]:
    def point(each: pb.Whereabouts, at: str) -> Point:
        place = checked_place(each.place.lat, each.place.lng, None, datum, f"{at}place")
        return Point(required_time(each, "time", at), place.lat, place.lng)

    check_at_most(len(sent), MAX_POSITIONS, "positions", field)
    return tuple(point(each, f"{field}[{i}].") for i, each in enumerate(sent))
