import json
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest
import trustme
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from shunlu.config import load_settings
from shunlu.errors import Forbidden, InvalidInput, Unauthenticated
from shunlu.rpc.clients.launch import running_server
from shunlu.rpc.runtime.auth import AccessControl, Role
from shunlu.rpc_settings import AccessSettings
from shunlu.settings import Settings
from shunlu.v1 import admin_pb2, events_pb2, experiments_pb2, matching_pb2, models_pb2, roads_pb2
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import Backend, order, refusal, trip, wait_until

ADMIN_SERVICES = admin_pb2, models_pb2, experiments_pb2
BACKEND_TOKEN, ADMIN_TOKEN = "backend-0123456789abcdef", "admin-0123456789abcdef"
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("server", "operator"):
        leaf = AUTHORITY.issue_cert("127.0.0.1", common_name=name)
        leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        leaf.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "token").write_text(f"{ADMIN_TOKEN}\n")
    return folder


def tls(keys):
    return {"tls_cert": str(keys / "server.pem"), "tls_key": str(keys / "server.key")}


def access_with(keys, guards):
    parts = {
        "tls": tls(keys),
        "backend_tokens": {"backend_tokens": [BACKEND_TOKEN]},
        "admin_tokens": {"admin_tokens": [ADMIN_TOKEN]},
        "client_ca": {"client_ca": str(keys / "ca.pem")},
        "admin_names": {"admin_names": ["operator"]},
        "behind_proxy": {"behind_proxy": True},
    }
    return {key: value for guard in guards.split() for key, value in parts[guard].items()}


def guarded_server(folder, access):
    lines = [f"{name} = {json.dumps(value)}" for name, value in access.items()]
    config = folder / "shunlu.toml"
    config.write_text("\n".join(['log_level = "debug"', "drain_s = 0", "[access]", *lines]))
    return running_server(["--config", config, "--roads", TOWN.folder, "--state", folder / "state"])


@pytest.fixture(scope="module")
def with_tokens(keys, tmp_path_factory):
    access = access_with(keys, "tls backend_tokens admin_tokens")
    with guarded_server(tmp_path_factory.mktemp("tokens"), access) as server:
        yield server


@pytest.fixture(scope="module")
def with_certificates(keys, tmp_path_factory):
    access = access_with(keys, "tls client_ca admin_names")
    with guarded_server(tmp_path_factory.mktemp("certificates"), access) as server:
        yield server


@contextmanager
def caller(server, *, token=None, name=None, authority=AUTHORITY):
    identity = ()
    if name:
        leaf = authority.issue_cert("client.test", common_name=name)
        identity = leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
    credentials = grpc.ssl_channel_credentials(AUTHORITY.cert_pem.bytes(), *identity)
    if token:
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    with grpc.secure_channel(server.address, credentials) as channel:
        yield Backend(server, channel)


def refusals(backend, *modules):
    """Returns the errors with which the methods refuse an empty request."""
    services = (s for module in modules for s in module.DESCRIPTOR.services_by_name.values())
    paths = (f"/{s.full_name}/{method.name}" for s in services for method in s.methods)
    return {refusal(backend.channel.unary_unary(path), b"")[:2] for path in paths}


@pytest.mark.parametrize("token", [None, BACKEND_TOKEN[:-1]])
def test_without_a_valid_token_only_health_answers(with_tokens, token):
    with caller(with_tokens, token=token) as stranger:
        found = refusals(stranger, matching_pb2, roads_pb2, events_pb2, *ADMIN_SERVICES)
        assert found == {("UNAUTHENTICATED", "BAD_TOKEN")}
        assert stranger.health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


@pytest.mark.parametrize(
    ("server", "as_backend", "as_admin"),
    [
        ("with_tokens", {"token": BACKEND_TOKEN}, {"token": ADMIN_TOKEN}),
        ("with_certificates", {"name": "operator-2"}, {"name": "operator"}),
    ],
)
def test_administration_needs_its_own_role(request, server, as_backend, as_admin):
    server = request.getfixturevalue(server)
    with caller(server, **as_backend) as backend, caller(server, **as_admin) as admin:
        backend.stored(order())
        assert refusals(backend, *ADMIN_SERVICES) == {("PERMISSION_DENIED", "NOT_ADMIN")}
        assert refusal(backend.update_traffic)[:2] == ("PERMISSION_DENIED", "NOT_ADMIN")
        assert admin.reload().open_orders == admin.match(trip()).feasible_count == 1


@pytest.mark.parametrize(
    ("guards", "token", "name", "role"),
    [
        ("admin_tokens", None, None, Role.BACKEND),
        ("admin_tokens", ADMIN_TOKEN, None, Role.ADMIN),
        ("backend_tokens", BACKEND_TOKEN, None, Role.BACKEND),
        ("behind_proxy", None, None, Role.BACKEND),
        ("behind_proxy admin_tokens", ADMIN_TOKEN, None, Role.ADMIN),
        ("client_ca", None, "operator", Role.BACKEND),
        ("client_ca admin_tokens", ADMIN_TOKEN, "other", Role.ADMIN),
        ("client_ca backend_tokens admin_names", None, "other", Role.NOBODY),
        ("client_ca backend_tokens admin_names", None, "operator", Role.ADMIN),
    ],
)
def test_guards_in_combination(keys, guards, token, name, role):
    control = AccessControl(AccessSettings(**tls(keys) | access_with(keys, guards)))
    context = SimpleNamespace(
        invocation_metadata=lambda: [("authorization", f"Bearer {token}")] if token else [],
        auth_context=lambda: {"x509_common_name": [name.encode()]} if name else {},
    )
    control.check(role, context)
    if role is not Role.ADMIN:
        with pytest.raises(Forbidden if role else Unauthenticated):
            control.check(Role(role + 1), context)


def test_behind_a_proxy_with_no_admin_tokens_admin_calls_are_refused(tmp_path):
    with (
        guarded_server(tmp_path, {"behind_proxy": True}) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        backend = Backend(server, channel)
        backend.stored(order())
        assert refusals(backend, *ADMIN_SERVICES) == {("PERMISSION_DENIED", "NOT_ADMIN")}
        assert "access.admin_tokens" in refusal(backend.reload).message


def test_a_tls_server_takes_no_plain_text(with_tokens):
    with grpc.insecure_channel(with_tokens.address) as channel:
        assert refusal(Backend(with_tokens, channel).status).code == "UNAVAILABLE"


@pytest.mark.parametrize("identity", [{}, {"name": "operator", "authority": trustme.CA()}])
def test_mutual_tls_needs_a_certificate_from_its_authority(with_certificates, identity):
    with caller(with_certificates, **identity) as stranger:
        assert refusal(stranger.match, trip()).code == "UNAVAILABLE"


def test_the_command_line_shows_its_credentials(with_tokens, with_certificates, keys):
    def status(server, *flags):
        return shunlu("status", "--address", server.address, "--ca", keys / "ca.pem", *flags)

    assert "valid token" in status(with_tokens).error
    assert "town.osm" in status(with_tokens, "--token-file", keys / "token").out
    identity = "--cert", keys / "operator.pem", "--key", keys / "operator.key"
    assert "town.osm" in status(with_certificates, *identity).out


def test_the_log_holds_no_token(with_tokens):
    for token in (BACKEND_TOKEN, ADMIN_TOKEN, "mistyped-0123456789abcdef"):
        with caller(with_tokens, token=token) as backend:
            refusal(backend.route, "a")
    wait_until(lambda: sum('"Route"' in line for line in with_tokens.log) >= 3)
    assert "0123456789" not in "".join(with_tokens.log)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
@pytest.mark.parametrize(
    ("given", "is_allowed"),
    [
        ("", False),
        ("tls", False),
        ("backend_tokens", False),
        ("tls admin_tokens", False),
        ("tls backend_tokens", True),
        ("tls client_ca", True),
        ("behind_proxy", True),
    ],
)
def test_beyond_loopback_the_settings_need_tls_and_authentication(keys, host, given, is_allowed):
    flags = {"host": host, "access": access_with(keys, given)}
    if is_allowed:
        assert load_settings(Settings, None, flags).host == host
    else:
        with pytest.raises(InvalidInput, match=r"needs TLS .* and authentication"):
            load_settings(Settings, None, flags)


def test_beyond_loopback_http_needs_what_grpc_does(keys):
    flags = {"http_host": "0.0.0.0", "access": tls(keys)}
    with pytest.raises(InvalidInput, match=r"on 0\.0\.0\.0 needs TLS .* and authentication"):
        load_settings(Settings, None, flags)
    flags["access"] |= {"backend_tokens": [BACKEND_TOKEN]}
    assert load_settings(Settings, None, flags).http_host == "0.0.0.0"
