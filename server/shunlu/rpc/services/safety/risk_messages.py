"""Safety's messages to the domain's types, and back. No error quotes a message's text."""

from collections.abc import Iterable

from google.protobuf.message import Message

from shunlu.errors import InvalidInput
from shunlu.limits import check_at_most
from shunlu.rpc.services.converters import seconds
from shunlu.safety.conversation import Contact, Conversation, Party, message, phone_call
from shunlu.safety.explanations import Reason
from shunlu.v1 import safety_risk_pb2 as pb

MAX_CONTACTS = 1000
# Of all the text in one request, since reading it holds up other calls.
MAX_CONVERSATION_BYTES = 200_000

PARTIES = {pb.PARTY_DRIVER: Party.DRIVER, pb.PARTY_RIDER: Party.RIDER}


def parse_conversation(sent: pb.Conversation, at: str = "conversation.") -> Conversation:
    """An unset message gives `Conversation()`, of which nothing is known."""
    has_chat, has_calls = sent.HasField("chat"), sent.HasField("calls")
    if not (has_chat or has_calls):
        return Conversation()
    check_at_most(len(sent.chat.messages), MAX_CONTACTS, "messages", f"{at}chat.messages")
    check_at_most(len(sent.calls.calls), MAX_CONTACTS, "calls", f"{at}calls.calls")
    check_at_most(sent.ByteSize(), MAX_CONVERSATION_BYTES, "bytes", at.rstrip("."))
    messages = (_message(m, f"{at}chat.messages[{i}].") for i, m in enumerate(sent.chat.messages))
    calls = (_call(call, f"{at}calls.calls[{i}].") for i, call in enumerate(sent.calls.calls))
    return Conversation().merged(
        Conversation(tuple(messages) if has_chat else None, tuple(calls) if has_calls else None)
    )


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


def _message(sent: pb.ChatMessage, at: str) -> Contact:
    sender = parse_party(sent.sender, f"{at}sender")
    return message(sender, required_time(sent, "time", at), sent.text, f"{at}text")


def _call(sent: pb.PhoneCall, at: str) -> Contact:
    caller, time_s = parse_party(sent.caller, f"{at}caller"), required_time(sent, "time", at)
    return phone_call(caller, time_s, sent.duration_s, sent.transcript, f"{at}transcript")
