"""Times any RPC beside an empty call, and checks that its replies are successes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from statistics import median
from typing import Any

import grpc
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

import shunlu.v1
from benchmarks.harness import timed_ms
from shunlu.v1.common_pb2 import WriteResult

SMALL_CALLS, LARGE_CALLS = 100, 9
METHODS = {
    method.input_type: method
    for module in iter_modules(shunlu.v1.__path__)
    if module.name.endswith("_pb2")
    for service in import_module(f"shunlu.v1.{module.name}").DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
# A reply that sets one of these fields has refused some of its request, or taken a short cut.
_FAILURES = {
    *("reason", "obstacles", "trip_obstacles", "missing_ids", "rejected", "skipped", "problem"),
    *("fallback", "ranker_fallback", "already_watched"),
}
# By RPC and variant of the server, and then by input, the small one first.
Ratios = dict[tuple[str, str], dict[str, float]]


@dataclass(frozen=True)
class Timer:
    """A request's type names its RPC."""

    channel: grpc.Channel
    empty: Callable[[], object]
    ratios: Ratios
    variant: str = ""

    def call(self, request: Message) -> Any:
        """Makes a call that is not timed."""
        return _checked(self._stub(request)(request))

    def time(
        self, input: str, requests: Iterable[Message], expect: Callable[[Any], object] = bool
    ) -> list[Any]:
        """Returns the replies, of which most must be as expected: a search may find nothing."""
        ours_ms, empty_ms, replies = [], [], []
        for request in requests:
            stub = self._stub(request)
            # After a long call the first empty one is slow, which would flatter the ratio.
            if not ours_ms or ours_ms[-1] > 10 * min(empty_ms):
                self.empty()
            empty_ms.append(timed_ms(self.empty)[0])
            call_ms, reply = timed_ms(stub, request)
            ours_ms.append(call_ms)
            replies.append(reply)
        name = METHODS[request.DESCRIPTOR].name
        assert 2 * sum(bool(expect(_checked(each))) for each in replies) > len(replies), name
        self.ratios[name, self.variant][input] = median(ours_ms) / median(empty_ms)
        return replies

    def time_sizes(
        self,
        noun: str,
        large: int,
        request: Callable[[range], Message],
        expect: Callable[[Any], object] = bool,
    ) -> None:
        """Times batches of one item and of many. No two batches share an item's number."""
        first = 0
        for size, calls in ((1, SMALL_CALLS), (large, LARGE_CALLS)):
            starts = range(first, first + size * calls, size)
            input = f"{size:,} {noun}s" if size > 1 else f"1 {noun}"
            self.time(input, [request(range(at, at + size)) for at in starts], expect)
            first = starts.stop

    def _stub(self, request: Message) -> Callable[[Message], Any]:
        method = METHODS[request.DESCRIPTOR]
        return self.channel.unary_unary(
            f"/{method.containing_service.full_name}/{method.name}",
            type(request).SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )


def _checked(reply: Message) -> Message:
    failure = next(_failures(reply), None)
    assert not failure, f"{reply.DESCRIPTOR.name}: {failure}"
    return reply


def _failures(message: Message) -> Iterator[str]:
    if isinstance(message, WriteResult) and message.outcome != WriteResult.OUTCOME_APPLIED:
        yield str(message)
    for name in _fields_to_check(message.DESCRIPTOR):
        value = getattr(message, name)
        if name not in _FAILURES:
            for each in [value] if isinstance(value, Message) else value:
                yield from _failures(each)
        elif value:
            yield f"{name}: {value}"


@cache
def _fields_to_check(described: Descriptor) -> list[str]:
    """Lists the fields that are failures or may hold one, which spares a walk of every match."""
    return [field.name for field in described.fields if _may_fail(field, {described})]


def _may_fail(field: FieldDescriptor, within: set[Descriptor]) -> bool:
    """`within` has the messages on the way here, since one may hold itself."""
    if field.name in _FAILURES:
        return True
    inner = field.message_type
    is_new = inner and inner not in within and inner.file.package == "shunlu.v1"
    return bool(is_new) and any(_may_fail(each, {*within, inner}) for each in inner.fields)
