"""Parses a store's URL. No error quotes a value of it, since any may be part of a password."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from shunlu.errors import InvalidInput

_SCHEME = re.compile(r"(?:redis|valkey)(?P<tls>s)?(?P<sentinel>\+sentinel)?|unix")
_PORT, _SENTINEL_PORT = 6379, 26379
_LOGIN = "username", "password"
_SENTINEL_LOGIN = "sentinel_username", "sentinel_password"
_TLS = (
    "ssl_ca_certs",
    "ssl_ca_path",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_keyfile",
    "ssl_password",
)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FORMS = (
    "must be like redis://host:6379/0, rediss://host:6379/0, unix:///path or "
    "redis+sentinel://host:26379,host:26379/name/0."
)

Options = Mapping[str, str | bool]
"""These are keyword arguments of redis-py."""


class RedisAddress(NamedTuple):
    name: str
    """This form is for messages, and has no password."""
    hosts: list[tuple[str, int]]
    socket: str
    service: str
    """This is Sentinel's name for the primary. If it is set, the hosts are Sentinels."""
    database: int
    login: Options
    sentinel_login: Options
    tls: Options


def parse_url(url: str) -> RedisAddress:
    try:
        return _parse(url)
    except ValueError:
        raise _bad(_FORMS) from None


def _parse(url: str) -> RedisAddress:
    parts = urlsplit(url)
    if not (scheme := _SCHEME.fullmatch(parts.scheme)):
        raise _bad(_FORMS)
    # An @ after the host means that a character of the password has ended the host early.
    if "#" in url or "@" in parts.path + parts.query:
        raise _bad("has a stray # or @. In a password, percent-encode any of / ? # @ and &.")
    is_tls, is_sentinel = bool(scheme["tls"]), bool(scheme["sentinel"])
    options = _options(parts.query, is_tls=is_tls, is_sentinel=is_sentinel)
    options |= {key: unquote(value) for key in _LOGIN if (value := getattr(parts, key))}

    name, path = parts.netloc.rpartition("@")[2], parts.path.strip("/")
    hosts, socket, service = [], "", ""
    if parts.scheme == "unix":
        name = socket = unquote(parts.path)
        path = ""
    else:
        hosts = [_host(each, _SENTINEL_PORT if is_sentinel else _PORT) for each in name.split(",")]
    if is_sentinel:
        service, _, path = path.partition("/")
        if not service:
            raise _bad("lacks Sentinel's name of the primary, as in redis+sentinel://host/name.")
        name = f"{name}/{service}"
    elif not socket and len(hosts) != 1:
        raise _bad(_FORMS)
    return RedisAddress(
        name=name,
        hosts=hosts,
        socket=socket,
        service=unquote(service),
        database=_database(path, options.get("db", "")),
        login={key: options[key] for key in _LOGIN if key in options},
        sentinel_login={k: options[f"sentinel_{k}"] for k in _LOGIN if f"sentinel_{k}" in options},
        tls=_tls(options) if is_tls else {},
    )


def _options(query: str, *, is_tls: bool, is_sentinel: bool) -> dict[str, str]:
    known = ["db", *_LOGIN, *(_SENTINEL_LOGIN if is_sentinel else ()), *(_TLS if is_tls else ())]
    options: dict[str, str] = {}
    for key, value in parse_qsl(query, keep_blank_values=True):
        if key in ("ssl", "tls", *_TLS) and key not in known:
            raise _bad(f"has the option `{key}`, but only the scheme rediss:// turns TLS on.")
        if key not in known:
            # After a password, an unknown option may be the rest of that password.
            named = "" if any("password" in each for each in options) else f" `{key}`"
            raise _bad(f"has an unknown option{named}. This scheme takes {', '.join(known)}.")
        if key in options:
            raise _bad(f"has the option `{key}` twice.")
        options[key] = value
    return options


def _host(text: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise _bad(_FORMS)
    return unquote(parts.hostname), default_port if parts.port is None else parts.port


def _database(in_path: str, in_query: str) -> int:
    if in_path and in_query and in_path != in_query:
        raise _bad("names its database twice.")
    if not re.fullmatch("[0-9]+", text := in_path or in_query or "0"):
        raise _bad("its database must be a number, as in redis://host:6379/0.")
    return int(text)


def _tls(options: Mapping[str, str]) -> Options:
    tls: dict[str, str | bool] = {"ssl": True}
    tls |= {key: options[key] for key in _TLS if key in options}
    if (text := options.get("ssl_check_hostname", "true").lower()) not in _BOOLEANS:
        raise _bad("its option `ssl_check_hostname` must be true or false.")
    return tls | {"ssl_check_hostname": _BOOLEANS[text]}


def _bad(message: str) -> InvalidInput:
    return InvalidInput("BAD_SETTING", message, "store")
