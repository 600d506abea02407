"""Runs batch writes, in which each item succeeds or is rejected alone."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from shunlu.errors import ShunluError, attempt, map_valid
from shunlu.limits import MAX_BATCH, MAX_ID_BYTES, check_at_most
from shunlu.rpc.runtime.dispatch import Call
from shunlu.v1.common_pb2 import WriteResult

# An overlong id is truncated, so that a whole batch's results fit in a client's 4 MiB.
_ECHOED_ID_BYTES = MAX_ID_BYTES + 32

Message = TypeVar("Message")
Item = TypeVar("Item")
Written = TypeVar("Written")


def write_batch(
    call: Call,
    messages: Sequence[Message],
    field: str,
    *,
    parse: Callable[[Message], Item],
    apply: Callable[[list[Item], float], Iterable[Written | ShunluError]],
    id_of: Callable[[Message], str],
    result_of: Callable[[str, Written], WriteResult],
) -> list[WriteResult]:
    """Parses the messages, applies the valid ones together, and gives a result for each."""
    outcomes = map_valid(parse_batch(messages, field, parse), lambda x: apply(x, call.now_s))
    return write_results(call, map(id_of, messages), outcomes, result_of)


def parse_batch(
    messages: Sequence[Message], field: str, parse: Callable[[Message], Item]
) -> list[Item | ShunluError]:
    check_at_most(len(messages), MAX_BATCH, "items", field)
    return [attempt(parse, message) for message in messages]


def write_results(
    call: Call,
    ids: Iterable[str],
    outcomes: Iterable[Written | ShunluError],
    result_of: Callable[[str, Written], WriteResult],
) -> list[WriteResult]:
    results = [
        rejected(id, outcome) if isinstance(outcome, ShunluError) else result_of(id, outcome)
        for id, outcome in zip(ids, outcomes, strict=True)
    ]
    call.rejections += [r.reason for r in results if r.outcome == WriteResult.OUTCOME_REJECTED]
    return results


def applied(id: str, reason: str = "", message: str = "") -> WriteResult:
    return WriteResult(id=id, outcome=WriteResult.OUTCOME_APPLIED, reason=reason, message=message)


def stale(id: str, reason: str = "", message: str = "") -> WriteResult:
    return WriteResult(id=id, outcome=WriteResult.OUTCOME_STALE, reason=reason, message=message)


def rejected(id: str, error: ShunluError) -> WriteResult:
    return WriteResult(
        id=echoed_id(id),
        outcome=WriteResult.OUTCOME_REJECTED,
        reason=error.reason,
        message=str(error),
    )


def echoed_id(id: str) -> str:
    return id.encode()[:_ECHOED_ID_BYTES].decode(errors="ignore")
