import socket

import pytest
import trustme

from tests.cli.run import shunlu
from tests.high_street import TOWN


@pytest.fixture(autouse=True)
def _leave_this_process_alone(monkeypatch, tmp_path):
    monkeypatch.setattr("shunlu.rpc.runtime.logs.log_to_stderr", lambda level: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda interval_s: None)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Give either --roads DIR"),
        (["--no-map", "--roads", TOWN.folder], "Give either --roads DIR"),
        (["--roads", TOWN.osm_file], "is not a roads folder"),
        (["--no-map", "--config", "absent.toml"], "absent.toml cannot be read"),
        (["--no-map", "--models", "absent"], "absent is not a folder"),
        (["--no-map", "--timezone", "Beijing"], "'Beijing' is not a time zone"),
        (["--roads", TOWN.folder, "--timezone", "Asia/Shanghai"], "the map's is UTC"),
        (["--no-map", "--state", TOWN.osm_file], "cannot be used"),
    ],
)
def test_a_server_that_cannot_start_says_why(flags, words):
    assert words in shunlu("serve", "--port", 0, *flags).error


def test_a_key_of_another_certificate_is_named(tmp_path):
    one, other = (trustme.CA().issue_cert("127.0.0.1") for _ in range(2))
    one.cert_chain_pems[0].write_to_path("cert.pem")
    other.private_key_pem.write_to_path("key.pem")
    (tmp_path / "tls.toml").write_text('[access]\ntls_cert = "cert.pem"\ntls_key = "key.pem"')
    ran = shunlu("serve", "--port", 0, "--no-map", "--config", "tls.toml")
    assert "tls_cert and tls_key" in ran.error


def test_status_names_the_address_at_which_nothing_answers():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        assert shunlu("status", "--address", address).error.startswith(f"shunlu: {address}: ")
