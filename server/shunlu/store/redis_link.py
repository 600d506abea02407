"""The connection to Valkey or Redis: whether it stands, and whether it can be trusted."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from shunlu.errors import Exhausted, InvalidInput, Unavailable
from shunlu.store.records import LOST, REPLACED

FORMAT_VERSION = 1
_TIMEOUT_S = 2.0
# With any other values, an acknowledged write can be lost.
_SAFE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}

Head = dict[bytes, bytes]


class Link:
    """After a failure every use fails at once, so no call waits, until `check` passes again."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._client = _connect(url)
        except ValueError:
            message = "must be like redis://host:6379/0, rediss://… or unix:///path."
            raise InvalidInput("BAD_SETTING", message, "store") from None
        # Without the password.
        self.name = f"the store at {parts.netloc.rpartition('@')[2] or parts.path}"
        self._failure: tuple[str, str] | None = None
        self._last_sequence = 0
        self._checking = threading.Lock()
        with self._failures_noted():
            self._check_settings()
            with self._client.pipeline() as both:
                both.hsetnx("shunlu:head", "format", FORMAT_VERSION)
                both.hsetnx("shunlu:head", "epoch", uuid.uuid4().hex).execute()
            version, self.epoch = self._client.hmget("shunlu:head", "format", "epoch")
        if int(version) > FORMAT_VERSION:
            message = f"{self.name} has format {int(version)}, which needs a newer shunlu."
            raise Unavailable("BAD_STATE", message)

    @contextmanager
    def client(self) -> Iterator[Any]:
        if self._failure:
            raise Unavailable(*self._failure)
        with self._failures_noted():
            yield self._client

    def head(self) -> Head:
        with self.client():
            return self._head()

    def check(self) -> None:
        if self._failure and self._failure[0] == REPLACED:
            raise Unavailable(*self._failure)
        with self._checking, self._failures_noted():
            self._check_settings()
            self._head()
            self._failure = None

    def close(self) -> None:
        self._client.close()

    def _head(self) -> Head:
        seen = self._last_sequence
        head: Head = self._client.hgetall("shunlu:head")
        sequence = int(head.get(b"feed", 0)) + int(head.get(b"journal", 0))
        if head.get(b"epoch") == self.epoch and sequence < seen:
            # It has gone back. Whoever looks only after new writes must learn of that too.
            self._client.hset("shunlu:head", "epoch", uuid.uuid4().hex)
        if head.get(b"epoch") != self.epoch or sequence < seen:
            raise redis.ResponseError("REPLACED")
        self._last_sequence = sequence
        return head

    def _check_settings(self) -> None:
        found = self._client.config_get(*_SAFE_SETTINGS)
        wrong = [
            f"`{key} {safe}`" for key, safe in _SAFE_SETTINGS.items() if found.get(key) != safe
        ]
        if wrong:
            message = f"{self.name} could drop acknowledged writes. Set {' and '.join(wrong)}."
            raise self._fail("UNSAFE_STORE", message)

    @contextmanager
    def _failures_noted(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError as error:
            message = f"{self.name} has reached its maxmemory; nothing was written."
            raise Exhausted("DISK_FULL", message) from error
        except redis.ResponseError as error:
            if "REPLACED" in str(error):
                message = f"{self.name} has been emptied, or restored from a backup."
                raise self._fail(REPLACED, message) from error
            raise Unavailable("STORE_FAILED", f"{self.name} refuses: {error}") from error
        except (redis.RedisError, OSError) as error:
            raise self._fail(LOST, f"{self.name} cannot be reached: {error}") from error

    def _fail(self, reason: str, message: str) -> Unavailable:
        self._failure = reason, message
        return Unavailable(reason, message)


def _connect(url: str) -> Any:
    # A write that timed out may have been applied, so the client must never repeat one.
    return redis.Redis.from_url(
        url,
        protocol=2,
        retry=Retry(NoBackoff(), 0),
        socket_timeout=_TIMEOUT_S,
        socket_connect_timeout=_TIMEOUT_S,
    )
