"""Connects to Valkey or Redis, checks its durability settings, and detects failovers."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel, SentinelConnectionPool

from shunlu.errors import Exhausted, ShunluError, Unavailable
from shunlu.store import redis_scripts as scripts
from shunlu.store.records import DAMAGED, DISK_FULL, LOST, REPLACED
from shunlu.store.redis_url import RedisAddress, parse_url

FORMAT_VERSION = 1
_TIMEOUT_S = 2.0
# A check may have to wait for several Sentinels that hang.
_SENTINEL_TIMEOUT_S = 0.5
# With any other values, an acknowledged write can be lost.
_SAFE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}

Head = dict[bytes, bytes]


class RedisConnection:
    """This is a circuit breaker: after a failure, every use fails fast until `check` passes."""

    def __init__(self, url: str, *, is_trusted: bool) -> None:
        address = parse_url(url)
        self.name = f"the store at {address.name}"
        self.epoch = b""
        self._client = _connect(address)
        self._is_trusted = is_trusted
        self._id = uuid.uuid4().hex
        self._scripts: dict[str, redis.commands.core.Script] = {}
        self._failure: tuple[str, str] | None = None
        self._seen_position = self._committed_position = 0
        self._checking = threading.Lock()
        try:
            with self._translating_errors():
                self._open()
        except ShunluError:
            self._disconnect()
            raise

    @contextmanager
    def client(self) -> Iterator[Any]:
        if self._failure:
            raise Unavailable(*self._failure)
        with self._translating_errors():
            yield self._client

    def run(self, script: str, *values: object) -> Any:
        with self.client():
            return self._run(script, *values)

    def note_commit(self, position: int) -> None:
        """Remembers a commit's position, so that a failover that loses it is detected."""
        self._committed_position = max(self._committed_position, position)

    def head(self) -> Head:
        with self.client():
            return self._head()

    def check(self) -> None:
        if self._failure and self._failure[0] == REPLACED:
            raise Unavailable(*self._failure)
        with self._checking, self._translating_errors():
            self._follow_sentinel()
            self._check_settings()
            self._head()
            self._run(scripts.RENEW_LEASE)
            self._failure = None

    def damaged(self, what: str) -> Unavailable:
        message = f"{self.name} is damaged: {what} cannot be decoded. Restore a backup."
        return Unavailable(DAMAGED, message)

    def close(self) -> None:
        with suppress(ShunluError):
            self.run(scripts.CLOSE)
        self._disconnect()

    def _open(self) -> None:
        # Otherwise a refusal to select the database would be taken for a refusal of CONFIG.
        self._client.ping()
        self._check_settings()
        head = _as_head(self._run(scripts.OPEN, FORMAT_VERSION))
        if (version := self._number(head, b"format")) > FORMAT_VERSION:
            message = f"{self.name} has format {version}, which needs a newer shunlu."
            raise Unavailable("BAD_STATE", message)
        if b"copying" in head:
            message = (
                f"{self.name} holds an unfinished copy. Empty it with FLUSHDB, and copy again."
            )
            raise Unavailable("BAD_STATE", message)
        if not all(value.isdigit() for key, value in head.items() if key != b"epoch"):
            raise self.damaged("shunlu:head")
        self.epoch = head[b"epoch"]
        self._run(scripts.RENEW_LEASE)

    def _run(self, script: str, *values: object) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(script)
        arguments: Any = (self.epoch, self._id, self._committed_position, *values)
        return self._scripts[script](args=arguments)

    def _head(self) -> Head:
        head = _as_head(self._run(scripts.HEAD, self._seen_position))
        self._seen_position = self._number(head, b"feed") + self._number(head, b"journal")
        return head

    def _number(self, head: Head, field: bytes) -> int:
        try:
            return int(head.get(field, 0))
        except ValueError:
            raise self.damaged("shunlu:head") from None

    def _follow_sentinel(self) -> None:
        """Moves to the current primary. A demoted one takes writes for seconds, then drops them."""
        if isinstance(pool := self._client.connection_pool, SentinelConnectionPool):
            # This closes connections to other hosts. If no Sentinel answers, the primary stays.
            with suppress(MasterNotFoundError):
                pool.get_master_address()  # type: ignore[no-untyped-call]

    def _check_settings(self) -> None:
        if self._is_trusted:
            return
        try:
            found = self._client.config_get(*_SAFE_SETTINGS)
        except redis.ResponseError as error:
            if not is_forbidden(error):
                raise
            found = {}
        if not found.keys() >= _SAFE_SETTINGS.keys():
            message = (
                f"{self.name} does not show its settings to CONFIG GET. Allow that, or set "
                "`trust_store` if you know that it never drops or evicts an acknowledged write."
            )
            raise self._fail("UNSAFE_STORE", message)
        if wrong := [f"`{k} {safe}`" for k, safe in _SAFE_SETTINGS.items() if found[k] != safe]:
            message = f"{self.name} could drop acknowledged writes. Set {' and '.join(wrong)}."
            raise self._fail("UNSAFE_STORE", message)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError as error:
            message = f"{self.name} has reached its maxmemory; nothing was written."
            raise Exhausted(DISK_FULL, message) from error
        except redis.ReadOnlyError as error:
            # New connections look the name up again, which may lead to the new primary.
            self._client.connection_pool.disconnect(inuse_connections=False)
            raise self._fail(LOST, f"{self.name} is a read-only replica.") from error
        except redis.ResponseError as error:
            if "REPLACED" in str(error):
                message = (
                    f"{self.name} has been emptied, or has lost writes to a restore or failover."
                )
                raise self._fail(REPLACED, message) from error
            raise Unavailable("STORE_FAILED", f"{self.name} refuses: {error}") from error
        except MasterNotFoundError:
            # Its own message describes the clients, with their arguments.
            why = "no Sentinel names its primary. Check the name, and `sentinel_password`."
            raise self._fail(LOST, f"{self.name} cannot be reached: {why}") from None
        except (redis.RedisError, OSError) as error:
            raise self._fail(LOST, f"{self.name} cannot be reached: {error}") from error

    def _fail(self, reason: str, message: str) -> Unavailable:
        self._failure = reason, message
        return Unavailable(reason, message)

    def _disconnect(self) -> None:
        if isinstance(pool := self._client.connection_pool, SentinelConnectionPool):
            pool.sentinel_manager.close()
        self._client.close()


def is_forbidden(error: redis.ResponseError) -> bool:
    """Tells whether an ACL, or the store's provider, has taken the command away."""
    # Providers word it in their own ways, so only the transient refusals are listed.
    return not str(error).startswith(("BUSY", "Background append only", "Can't execute an AOF"))


def _as_head(fields: Sequence[bytes]) -> Head:
    return dict(zip(fields[::2], fields[1::2], strict=True))


def _connect(address: RedisAddress) -> Any:
    def options(timeout_s: float) -> dict[str, Any]:
        # A write that timed out may have been applied, so the client must never repeat one.
        timeouts = {"socket_timeout": timeout_s, "socket_connect_timeout": timeout_s}
        return {"protocol": 2, "retry": Retry(NoBackoff(), 0), **timeouts, **address.tls}

    to_store = {"db": address.database, **options(_TIMEOUT_S), **address.login}
    if address.service:
        to_sentinels = {**options(_SENTINEL_TIMEOUT_S), **address.sentinel_login}
        sentinel = Sentinel(address.hosts, sentinel_kwargs=to_sentinels, **to_store)
        return sentinel.master_for(address.service)
    if address.socket:
        return redis.Redis(unix_socket_path=address.socket, **to_store)
    return redis.Redis(*address.hosts[0], **to_store)
