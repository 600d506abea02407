"""The HTTP port: /metrics and /predict/, with the same access rules and executors as gRPC."""

import asyncio
import logging
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client.exposition import choose_encoder

from shunlu.app import App
from shunlu.errors import Exhausted, InvalidInput, ShunluError, Unauthenticated
from shunlu.rpc.runtime.auth import AccessControl, Role
from shunlu.rpc.runtime.dispatch import STALE_HEADER, Call
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.runtime.replica_sync import ReplicaSync
from shunlu.rpc.services.eta import json_api
from shunlu.rpc.services.eta.json_api import CallCode, body_of
from shunlu.rpc.services.failure_series import start_at_zero
from shunlu.rpc_settings import MAX_MESSAGE_BYTES

METHOD = "POST /predict/"
# A larger body is too long a job for the event loop.
_SHORT_BODY_BYTES = 20_000
_READ_WITHIN_S = 30.0
_CHALLENGE = {"WWW-Authenticate": "Bearer"}

log = logging.getLogger(__name__)


async def serve_http(
    listener: socket.socket,
    app: App,
    access: AccessControl,
    metrics: Metrics,
    executors: Executors,
    replica_sync: ReplicaSync | None,
) -> Callable[[], Awaitable[None]]:
    """Starts serving, and returns the function that drains the open requests and stops."""
    start_at_zero(metrics, [METHOD], [CallCode.FAULT.name], may_be_stale=bool(replica_sync))
    handlers = _Handlers(app, access, metrics, executors, replica_sync)
    routes = web.Application(client_max_size=MAX_MESSAGE_BYTES)
    routes.router.add_get("/metrics", handlers.read_metrics)
    routes.router.add_post("/predict/", handlers.predict)
    routes.router.add_post("/predict", handlers.predict)
    # aiohttp's own log would quote a malformed request, and with it perhaps a token.
    quiet = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(routes, access_log=None, logger=quiet, shutdown_timeout=_READ_WITHIN_S)
    await runner.setup()
    await web.SockSite(runner, listener, ssl_context=access.tls_context()).start()
    return runner.cleanup


@dataclass(frozen=True)
class _Handlers:
    app: App
    access: AccessControl
    metrics: Metrics
    executors: Executors
    replica_sync: ReplicaSync | None

    def _admit(self, request: web.Request) -> None:
        certificate = request.get_extra_info("peercert") or {}
        subject = (pair for part in certificate.get("subject", ()) for pair in part)
        names = [value for key, value in subject if key == "commonName"]
        self.access.admit(Role.BACKEND, request.headers.get("Authorization", ""), names)

    async def read_metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        try:
            self._admit(request)
        except Unauthenticated as error:
            raise web.HTTPUnauthorized(text=str(error), headers=_CHALLENGE) from error
        # Metrics bypass the executors, since they matter most when those are full.
        page = await asyncio.to_thread(encode, self.metrics.all_workers)
        return web.Response(body=page, headers={"Content-Type": content_type})

    async def predict(self, request: web.Request) -> web.Response:
        call, code, status = Call(), CallCode.OK, HTTPStatus.OK

        def answer() -> bytes:
            call.now_s = time.time()
            if self.replica_sync:
                views, arrived_s = self.app.views["eta"], call.stopwatch.started_s
                call.stale_s = self.replica_sync.before_call(views, arrived_s, call.now_s)
            return json_api.predict(self.app.estimator, body, call)

        try:
            self._admit(request)
            body = await _body(request)
            is_short = len(body) < _SHORT_BODY_BYTES
            reply = await (self.executors.answers if is_short else self.executors.lookups).run(
                answer
            )
        except Exception as error:  # noqa: BLE001 - the outermost boundary
            code, status, reply = _error_reply(error, call)
        headers = _CHALLENGE if status is HTTPStatus.UNAUTHORIZED else None
        if call.stale_s:
            call.fallbacks.append("STALE")
            headers = {STALE_HEADER: f"{call.stale_s:.3f}"}
        self._record(code, call)
        return web.Response(
            body=reply, status=status, content_type="application/json", headers=headers
        )

    def _record(self, code: CallCode, call: Call) -> None:
        metrics = self.metrics
        metrics.calls(METHOD, code.name).inc()
        if code is CallCode.OK:
            metrics.call_s(METHOD).observe(call.stopwatch.total_s())
        for reason, count in Counter(call.rejections).items():
            metrics.rejections(METHOD, reason).inc(count)
        for reason, count in Counter(call.fallbacks).items():
            metrics.fallbacks(METHOD, reason).inc(count)


async def _body(request: web.Request) -> bytes:
    too_large = InvalidInput("TOO_LARGE", f"the body is over {MAX_MESSAGE_BYTES:,} bytes.")
    if (request.content_length or 0) > MAX_MESSAGE_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(_READ_WITHIN_S):
            return await request.read()
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large from error
    except (OSError, HttpProcessingError, web.RequestPayloadError) as error:
        raise InvalidInput(CallCode.NOT_JSON.name, "the body did not arrive whole.") from error


def _error_reply(error: Exception, call: Call) -> tuple[CallCode, HTTPStatus, bytes]:
    """Callers read the body's code. Only refused access and overload are also HTTP errors."""
    if not isinstance(error, ShunluError):
        log.error("call failed", exc_info=error, extra={"method": METHOD})
        error = ShunluError("INTERNAL", "a fault in the server; its log has the details.")
    call.rejections.append(error.reason)
    code, status = CallCode.__members__.get(error.reason, CallCode.FAULT), HTTPStatus.OK
    if isinstance(error, Unauthenticated):
        code, status = CallCode.UNAUTHENTICATED, HTTPStatus.UNAUTHORIZED
    elif isinstance(error, Exhausted):
        status = HTTPStatus.TOO_MANY_REQUESTS
    return code, status, body_of(code, str(error))
