"""The settings of the gRPC runtime, which depend on no domain. See docs/settings.md."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    FilePath,
    PositiveFloat,
    SecretStr,
    model_validator,
)

from shunlu.config import Section

MIN_TOKEN_CHARS = 16
MAX_MESSAGE_BYTES = 32 << 20


def _usable(token: SecretStr) -> SecretStr:
    # A header carries nothing else, so such a token could never be shown.
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_CHARS},}}", token.get_secret_value()):
        raise ValueError(f"a token needs {MIN_TOKEN_CHARS} or more ASCII characters, and no spaces")
    return token


Token = Annotated[SecretStr, AfterValidator(_usable)]
# gRPC takes milliseconds in 32 bits, which hold 24 days.
Interval = Annotated[float, Field(ge=0.1, le=2_000_000)]


class AccessSettings(Section):
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    client_ca: FilePath | None = None
    admin_names: tuple[str, ...] = ()
    backend_tokens: tuple[Token, ...] = ()
    admin_tokens: tuple[Token, ...] = ()
    behind_proxy: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> "AccessSettings":
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key go together")
        if self.client_ca and not self.tls_cert:
            raise ValueError("client_ca needs tls_cert and tls_key")
        if self.admin_names and not self.client_ca:
            raise ValueError("admin_names needs client_ca")
        return self


class OverloadSettings(Section):
    max_search_wait_s: PositiveFloat = 0.05
    max_other_wait_s: PositiveFloat = 1.0


class ConnectionSettings(Section):
    min_ping_interval_s: Interval = 5
    keepalive_time_s: Interval = 60
    keepalive_timeout_s: Interval = 20
    max_age_s: Interval = 300
