"""The root of the server's settings, which docs/settings.md explains."""

from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    model_validator,
)

from shunlu.app import AppSettings
from shunlu.rpc_settings import AccessSettings, ConnectionSettings, OverloadSettings

DEFAULT_PORT = 50051

Port = Annotated[int, Field(ge=0, le=65535)]


class Settings(AppSettings):
    host: str = "127.0.0.1"
    port: Port = DEFAULT_PORT
    http_host: str = "127.0.0.1"
    http_port: Port | None = None
    search_threads: Annotated[int, Field(ge=1, le=256)] | None = None
    max_stale_s: NonNegativeFloat = 300
    drain_s: NonNegativeFloat = 0.5
    log_level: Literal["debug", "info"] = "info"
    access: AccessSettings = AccessSettings()
    connections: ConnectionSettings = ConnectionSettings()
    overload: OverloadSettings = OverloadSettings()

    @model_validator(mode="after")
    def _is_not_exposed(self) -> "Settings":
        access = self.access
        is_guarded = access.tls_cert and (access.client_ca or access.backend_tokens)
        for host in (self.host, self.http_host):
            if not (is_loopback(host) or is_guarded or access.behind_proxy):
                raise ValueError(
                    f"Listening on {host} needs TLS (access.tls_cert, access.tls_key) and "
                    "authentication (access.backend_tokens or access.client_ca). "
                    "If a proxy provides them, set access.behind_proxy"
                )
        return self


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
