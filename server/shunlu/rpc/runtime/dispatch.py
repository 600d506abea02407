"""Dispatches each call: checks access, queues it, maps errors to statuses, and counts it."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from shunlu import errors
from shunlu._native import trim_heap
from shunlu.rpc.runtime.auth import AccessControl, Role
from shunlu.rpc.runtime.decoding import Decoder
from shunlu.rpc.runtime.executors import Batchable, BoundedExecutor, Deferred
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.runtime.replica_sync import ReplicaSync
from shunlu.stopwatch import Stopwatch
from shunlu.store.freshness import Views

STALE_HEADER = "shunlu-stale-s"
_CODES = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Unsupported: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Exhausted: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.Forbidden: grpc.StatusCode.PERMISSION_DENIED,
}
# A status travels in the trailers, of which clients accept 8 KiB.
MAX_MESSAGE_CHARS = 400
# At its deadline a client cancels, which may arrive just before the deadline by our clock.
_DEADLINE_SLACK_S = 0.05
# A request needs up to 20 times its size for a moment, and glibc would keep that for each thread.
_TRIM_AFTER_BYTES = 4 << 20

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Call:
    """Holds a call's context, and what its method reports for the metrics."""

    now_s: float = 0.0
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    rejections: list[str] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)
    estimated: bool = False
    stale_s: float = 0.0
    after_reply: Callable[[], None] | None = None
    """The event loop runs this short work after the reply, before it starts any later call."""
    resumed: object = None
    """A method that raises Deferred leaves here what its second run needs."""


class Method(NamedTuple):
    answer: Callable[[Any, Call], Message | bytes]
    executor: BoundedExecutor
    role: Role = Role.BACKEND


class BatchedMethod(NamedTuple):
    """Its waiting calls are answered together. The first one's stopwatch times their stages."""

    answer_all: Callable[[Sequence[tuple[Any, Call]], Stopwatch], Sequence[bytes | Exception]]
    executor: BoundedExecutor
    role: Role = Role.BACKEND


class OpenStream(NamedTuple):
    headers: tuple[tuple[str, str], ...]
    messages: AsyncIterator[Message]


class Stream(NamedTuple):
    """Describes a server stream. The client gets its headers once `open` has been entered."""

    open: Callable[[Any], AbstractContextManager[OpenStream]]
    role: Role = Role.BACKEND


Methods = Mapping[str, Method | BatchedMethod | Stream]


class Service(NamedTuple):
    descriptor: ServiceDescriptor
    methods: Methods
    views: Views | None
    """These are the in-memory views that the service's calls read."""


class Dispatcher:
    def __init__(
        self, access: AccessControl, metrics: Metrics, replica_sync: ReplicaSync | None = None
    ) -> None:
        self._access = access
        self._metrics = metrics
        self._replica_sync = replica_sync

    def add(self, server: grpc.aio.Server, service: Service) -> None:
        handlers = {
            each.name: self._stream_handler(each, method)
            if isinstance(method := service.methods[each.name], Stream)
            else self._handler(each, method, service.views)
            for each in service.descriptor.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)]
        )

    def _handler(
        self, descriptor: MethodDescriptor, method: Method | BatchedMethod, views: Views | None
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        name, decoder = descriptor.name, Decoder(descriptor.input_type)
        replica_sync = self._replica_sync
        loop = asyncio.get_running_loop()

        # The handler takes raw bytes, so that a refused call is never parsed.
        def start(raw: bytes, call: Call, now_s: float) -> Message:
            call.now_s = now_s
            call.stopwatch.lap("queue")
            if replica_sync and views:
                call.stale_s = replica_sync.before_call(views, call.stopwatch.started_s, now_s)
                call.stopwatch.lap("catch_up")
            return decoder.decode(raw)

        def answer(method: Method, raw: bytes, call: Call) -> bytes:
            answered = method.answer(start(raw, call, time.time()), call)
            reply = answered if isinstance(answered, bytes) else answered.SerializeToString()
            call.stopwatch.lap("reply")
            return reply

        def answer_all(calls: Sequence[tuple[bytes, Call]]) -> Sequence[bytes | Exception]:
            assert isinstance(method, BatchedMethod)
            now_s, stopwatch = time.time(), calls[0][1].stopwatch
            requests = [(start(raw, call, now_s), call) for raw, call in calls]
            replies = method.answer_all(requests, stopwatch)
            stopwatch.lap("reply")
            return replies

        async def handle(raw: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            call, code = Call(), grpc.StatusCode.OK
            try:
                self._access.check(method.role, context)
                work: Callable[[], bytes]
                if isinstance(method, Method):
                    work = partial(answer, method, raw, call)
                else:
                    work = Batchable(answer_all, (raw, call))
                try:
                    reply = await method.executor.run(work, len(raw))
                except Deferred as deferred:
                    remaining_s = context.time_remaining()
                    await deferred.wait(math.inf if remaining_s is None else remaining_s / 2)
                    call.stopwatch.lap("deferred")
                    reply = await method.executor.run(work, len(raw))
                if call.stale_s:
                    call.fallbacks.append("STALE")
                    context.set_trailing_metadata(((STALE_HEADER, f"{call.stale_s:.3f}"),))
                return reply
            except asyncio.CancelledError:
                remaining_s = context.time_remaining()
                is_late = remaining_s is not None and remaining_s < _DEADLINE_SLACK_S
                code = grpc.StatusCode.DEADLINE_EXCEEDED if is_late else grpc.StatusCode.CANCELLED
                raise
            except Exception as error:  # noqa: BLE001 - the outermost boundary
                code = _fail(context, name, error, call)
                return b""
            finally:
                # Metrics are recorded after the reply is sent.
                loop.call_soon(self.record, name, code, call, call.stopwatch.total_s())
                if len(raw) > _TRIM_AFTER_BYTES:
                    loop.run_in_executor(None, trim_heap)

        return grpc.unary_unary_rpc_method_handler(handle)

    def _stream_handler(
        self, descriptor: MethodDescriptor, stream: Stream
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        name, decoder = descriptor.name, Decoder(descriptor.input_type)

        async def handle(raw: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
            call, code = Call(), grpc.StatusCode.CANCELLED
            try:
                self._access.check(stream.role, context)
                request = await asyncio.to_thread(decoder.decode, raw)
                with stream.open(request) as (headers, messages):
                    await context.send_initial_metadata(headers)
                    # A write waits for a slow reader, which gives backpressure.
                    async for message in messages:
                        await context.write(message.SerializeToString())
                code = grpc.StatusCode.OK
            except grpc.aio.BaseError:
                pass  # The reader went away in the middle of a write.
            except Exception as error:  # noqa: BLE001 - the outermost boundary
                code = _fail(context, name, error, call)
            finally:
                self.record(name, code, call, call.stopwatch.total_s())

        return grpc.unary_stream_rpc_method_handler(handle)

    def record(self, name: str, code: grpc.StatusCode, call: Call, total_s: float) -> None:
        metrics = self._metrics
        metrics.calls(name, code.name).inc()
        if code is grpc.StatusCode.OK:
            if call.after_reply:
                call.after_reply()
            metrics.call_s(name).observe(total_s)
            for stage, stage_s in call.stopwatch.stage_s.items():
                metrics.stage_s(name, stage).observe(stage_s)
        for reason in call.rejections:
            metrics.rejections(name, reason).inc()
        for reason in call.fallbacks:
            metrics.fallbacks(name, reason).inc()
        if call.estimated:
            metrics.estimates(name).inc()
        if log.isEnabledFor(logging.DEBUG):
            stages_ms = {stage: round(1000 * s, 3) for stage, s in call.stopwatch.stage_s.items()}
            fields = {"method": name, "code": code.name, "ms": round(1000 * total_s, 3)}
            log.debug("call", extra={**fields, "stages_ms": stages_ms})


def _fail(
    context: grpc.aio.ServicerContext[bytes, bytes], name: str, error: Exception, call: Call
) -> grpc.StatusCode:
    if not isinstance(error, errors.ShunluError):
        log.error("call failed", exc_info=error, extra={"method": name})
        error = errors.ShunluError("INTERNAL", "a fault in the server; its log has the details.")
    elif error.reason in ("STORE_FAILED", "DISK_FULL"):
        log.error("store failed", extra={"method": name, "why": str(error)})
    call.rejections.append(error.reason)
    code = _CODES.get(type(error), grpc.StatusCode.INTERNAL)
    message = str(error)[:MAX_MESSAGE_CHARS]
    context.set_code(code)
    context.set_details(message)
    context.set_trailing_metadata(_trailers(code.value[0], error.reason, message, error.field))
    return code


# Under overload, thousands of calls a second get the same error.
@lru_cache(16)
def _trailers(code: int, reason: str, message: str, field: str) -> tuple[tuple[str, bytes]]:
    status = status_pb2.Status(code=code, message=message)
    metadata = {"field": field} if field else None
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=reason, domain="shunlu", metadata=metadata)
    )
    return (("grpc-status-details-bin", status.SerializeToString()),)
