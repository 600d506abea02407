"""The flags that say how to reach a running server."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shunlu.cli import options

if TYPE_CHECKING:
    from shunlu.rpc.clients.admin import AdminClient


@dataclass(frozen=True)
class ServerFlags:
    address: options.Address = options.LOCAL_SERVER
    token_file: options.TokenFile = None
    ca: options.Ca = None
    cert: options.Cert = None
    key: options.Key = None

    def client(self) -> "AdminClient":
        from shunlu.rpc.clients.admin import AdminClient

        return AdminClient(self.address, self.token_file, self.ca, self.cert, self.key)
