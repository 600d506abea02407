"""Reads the chat and calls of a request. No error quotes their text."""

from collections.abc import Callable, Sequence
from functools import partial
from heapq import nlargest
from typing import NamedTuple, TypeVar

from shunlu.errors import InvalidInput, attempt
from shunlu.rpc.runtime.dispatch import Call
from shunlu.rpc.runtime.executors import BestEffortExecutor, Deferred
from shunlu.rpc.services.safety.risk_messages import parse_party, required_time
from shunlu.safety.assessor import Assessor
from shunlu.safety.chat.reader import CallReader
from shunlu.safety.conversation import Conversation, Party, check_length, message, phone_call
from shunlu.v1 import safety_risk_pb2 as pb

MAX_CONTACTS = 1000
# This limits all the text in one request, since scanning it holds up other calls.
MAX_CONVERSATION_BYTES = 200_000

_MESSAGES, _CALLS = "conversation.chat.messages", "conversation.calls.calls"
_Sent = TypeVar("_Sent", pb.ChatMessage, pb.PhoneCall)


class Said(NamedTuple):
    conversation: Conversation
    fallbacks: Sequence[str] = ()
    rejected: Sequence[InvalidInput] = ()


class _Text(NamedTuple):
    party: Party
    time_s: float
    text: str
    field: str
    duration_s: int | None = None
    """A message has none."""


_UNKNOWN = Said(Conversation())


class ChatReading:
    """A call with new text for the model is deferred, so it reads before it changes anything."""

    def __init__(self, assessor: Assessor, pool: BestEffortExecutor) -> None:
        self._assessor = assessor
        self._pool = pool

    def read_all(self, sent: pb.Conversation, call: Call) -> Said:
        """Refuses the call for any bad item, since an answer would rest on partial evidence."""
        if not (sent.HasField("chat") or sent.HasField("calls")):
            return _UNKNOWN
        texts, rejected = _checked(sent)
        if rejected:
            raise rejected[0]
        return self._read(sent, texts, call)

    def read_valid(self, sent: pb.Conversation, call: Call) -> Said:
        """Rejects each bad message or call alone."""
        texts, rejected = _checked(sent)
        return self._read(sent, texts, call)._replace(rejected=rejected)

    def _read(self, sent: pb.Conversation, texts: Sequence[_Text], call: Call) -> Said:
        if not isinstance(reader := call.resumed, CallReader):
            reader = self._assessor.chat_reader()
            if steps := reader.plan(each.text for each in texts):
                call.resumed = reader
                raise Deferred(partial(self._pool.try_run, steps))
        messages, calls = [], []
        for party, time_s, text, field, duration_s in texts:
            if duration_s is None:
                messages.append(message(party, time_s, text, field, reader.correct))
            else:
                calls.append(phone_call(party, time_s, duration_s, text, field, reader.correct))
        conversation = Conversation(
            tuple(messages) if sent.HasField("chat") else None,
            tuple(calls) if sent.HasField("calls") else None,
        )
        return Said(Conversation().merged(conversation), reader.fallbacks)


def _checked(sent: pb.Conversation) -> tuple[list[_Text], list[InvalidInput]]:
    """Returns the valid items, and the errors of the others.

    Messages come before transcripts and the latest first, since the bounds cut from the end.
    """
    items = [
        *_latest(sent.chat.messages, _message, "messages", _MESSAGES),
        *_latest(sent.calls.calls, _call, "calls", _CALLS),
    ]
    rejected = [item for item in items if isinstance(item, InvalidInput)]
    valid = [item for item in items if isinstance(item, _Text)]
    kept, left_bytes = [], MAX_CONVERSATION_BYTES
    for item in sorted(valid, key=lambda x: (x.duration_s is not None, -x.time_s)):
        if (size := len(item.text.encode())) <= left_bytes:
            kept.append(item)
            left_bytes -= size
        else:
            why = f"takes the conversation's text past its limit, {MAX_CONVERSATION_BYTES:,} bytes."
            rejected.append(InvalidInput("TOO_LARGE", why, item.field))
    return kept, rejected


def _latest(
    sent: Sequence[_Sent], parse: Callable[[_Sent, str], _Text], what: str, field: str
) -> list[_Text | InvalidInput]:
    """Parses the latest items up to the limit. One error stands for all the older ones."""
    kept: Sequence[int] = range(len(sent))
    excess: list[InvalidInput] = []
    if len(sent) > MAX_CONTACTS:
        kept = sorted(nlargest(MAX_CONTACTS, kept, key=lambda i: (sent[i].time.seconds, i)))
        why = f"has {len(sent):,} {what}; the limit is {MAX_CONTACTS:,}."
        excess.append(InvalidInput("TOO_LARGE", why, field))
    return [*excess, *(attempt(parse, sent[i], f"{field}[{i}].") for i in kept)]


def _message(sent: pb.ChatMessage, at: str) -> _Text:
    sender, time_s = parse_party(sent.sender, f"{at}sender"), required_time(sent, "time", at)
    check_length(text := sent.text, field := f"{at}text")
    return _Text(sender, time_s, text, field)


def _call(sent: pb.PhoneCall, at: str) -> _Text:
    caller, time_s = parse_party(sent.caller, f"{at}caller"), required_time(sent, "time", at)
    check_length(text := sent.transcript, field := f"{at}transcript")
    return _Text(caller, time_s, text, field, sent.duration_s)
