"""Authenticates callers by bearer token or client certificate, and checks their roles."""

import hashlib
import ssl
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import grpc

from shunlu.errors import Forbidden, Unauthenticated
from shunlu.rpc_settings import AccessSettings


class Role(IntEnum):
    NOBODY = 0
    BACKEND = 1
    ADMIN = 2


class AccessControl:
    def __init__(self, settings: AccessSettings) -> None:
        self._settings = settings
        # Tokens are looked up by digest, which prevents timing attacks.
        self._roles = {
            _digest(token.get_secret_value()): role
            for role, tokens in (
                (Role.BACKEND, settings.backend_tokens),
                (Role.ADMIN, settings.admin_tokens),
            )
            for token in tokens
        }
        # With a client_ca or a proxy, whoever gets this far has been authenticated.
        if settings.backend_tokens:
            self._without_token = Role.NOBODY
        elif settings.admin_tokens or settings.client_ca or settings.behind_proxy:
            self._without_token = Role.BACKEND
        else:
            self._without_token = Role.ADMIN

    def check(self, needed: Role, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        if self._without_token >= needed:
            return
        metadata = context.invocation_metadata() or ()
        authorization = next((str(value) for key, value in metadata if key == "authorization"), "")
        names = (
            context.auth_context().get("x509_common_name", ()) if self._settings.admin_names else ()
        )
        self.admit(needed, authorization, (name.decode(errors="replace") for name in names))

    def admit(self, needed: Role, authorization: str, common_names: Iterable[str]) -> None:
        """Checks a call's `authorization` header, and the names in its verified certificate."""
        is_admin = any(name in self._settings.admin_names for name in common_names)
        role = Role.ADMIN if is_admin else max(self._without_token, self._by_token(authorization))
        if role is Role.NOBODY:
            message = "send a valid token as `authorization: Bearer <token>`."
            raise Unauthenticated("BAD_TOKEN", message)
        if role < needed:
            has_admins = self._settings.admin_tokens or self._settings.admin_names
            hint = "" if has_admins else " No one has it until access.admin_tokens is set."
            raise Forbidden("NOT_ADMIN", f"this method needs the admin role.{hint}")

    def credentials(self) -> grpc.ServerCredentials | None:
        settings = self._settings
        if not settings.tls_cert or not settings.tls_key:
            return None
        return grpc.ssl_server_credentials(
            [(settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())],
            settings.client_ca.read_bytes() if settings.client_ca else None,
            require_client_auth=settings.client_ca is not None,
        )

    def tls_context(self) -> ssl.SSLContext | None:
        """Returns the HTTP server's equivalent of `credentials`."""
        settings = self._settings
        if not settings.tls_cert:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
        if settings.client_ca:
            context.load_verify_locations(settings.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _by_token(self, authorization: str) -> Role:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.isascii():
            return Role.NOBODY
        return self._roles.get(_digest(token.strip()), Role.NOBODY)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
