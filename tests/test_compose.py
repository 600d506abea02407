"""compose.yaml without an engine: its commands and settings, run as processes on loopback."""

import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
import yaml

from shunlu.config import load_settings
from shunlu.errors import InvalidInput
from shunlu.rpc.clients.launch import running_server
from shunlu.settings import Settings
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.store.valkey import running_valkey

ROOT = Path(__file__).parents[1]
IMAGE_SETTINGS = dict(re.findall(r"(SHUNLU_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    home = tmp_path_factory.mktemp("compose")
    shutil.copytree(ROOT / "docker", home / "docker")
    subprocess.run([home / "docker/make-secrets"], check=True, capture_output=True)
    (home / "models").mkdir()
    return home


def on_this_machine(name, home):
    """The file, with the password filled in, and the containers' paths moved under `home`."""
    password = (home / ".env").read_text().strip().removeprefix("VALKEY_PASSWORD=")
    text = re.sub(r"\$\{VALKEY_PASSWORD.*?\}", password, (ROOT / name).read_text())
    text = re.sub(r"(?<=[ \"])(?:/run(?=/secrets)|(?=/models|/var/))", str(home), text)
    return yaml.safe_load(text)


def test_the_image_does_not_start_unguarded(monkeypatch):
    for name, value in IMAGE_SETTINGS.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match="needs TLS"):
        load_settings(Settings, None, {})


def test_secrets_are_private_and_never_replaced(home):
    before = (home / "secrets/server.key").read_bytes()
    assert subprocess.run([home / "docker/make-secrets"], capture_output=True).returncode == 1
    assert (home / "secrets/server.key").read_bytes() == before
    assert [(home / name).stat().st_mode & 0o077 for name in ("secrets", ".env")] == [0, 0]


def test_ports_are_on_loopback_and_each_service_has_its_secrets(home):
    compose = yaml.safe_load((ROOT / "compose.yaml").read_text())
    assert all((home / secret["file"]).is_file() for secret in compose["secrets"].values())
    assert "ports" not in compose["services"]["valkey"]
    for name, service in compose["services"].items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        text = (ROOT / "docker/prometheus.yml").read_text() if name == "prometheus" else service
        read = set(re.findall(r"/run/secrets/([\w.]+)", str(text)))
        assert read == set(service.get("secrets", ()))


def test_a_replica_serves_from_the_store_to_those_with_a_token(home, monkeypatch):
    services = on_this_machine("compose.yaml", home)["services"]
    replica, store_flags = services["replica-1"], services["valkey"]["command"].split()[1:]
    (job,) = on_this_machine("docker/prometheus.yml", home)["scrape_configs"]
    for name, value in (IMAGE_SETTINGS | replica["environment"]).items():
        if name.startswith("SHUNLU_"):
            monkeypatch.setenv(name, value)
    port = load_settings(Settings, Path(replica["command"][-1]), {}).http_port
    assert job["static_configs"] == [{"targets": [f"replica-{n}:{port}" for n in (1, 2)]}]

    flags = [*replica["command"][1:], "--roads", TOWN.folder, "--state", home / "state"]
    flags += ["--host", "127.0.0.1", "--http-host", "127.0.0.1", "--http-port", 0]
    with running_valkey(home / "store", *store_flags) as store:
        address = store.url.split("/")[2]
        monkeypatch.setenv(
            "SHUNLU_STORE", os.environ["SHUNLU_STORE"].replace("valkey:6379", address)
        )
        with running_server(flags) as server:
            *_, probe = replica["healthcheck"]["test"]
            probe = probe.replace("localhost:50051", server.address)
            subprocess.run([sys.executable, "-c", probe], check=True)

            status = ["status", "--address", server.address, "--ca", home / "secrets/ca.pem"]
            assert "valid token" in shunlu(*status).error
            assert "admin" in shunlu(*status, "--token-file", home / "secrets/backend.token").error
            assert not shunlu(*status, "--token-file", home / "secrets/admin.token").error

            trust = ssl.create_default_context(cafile=job["tls_config"]["ca_file"])
            opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
            url = f"{job['scheme']}://{server.metrics_address}/metrics"
            token = Path(job["authorization"]["credentials_file"]).read_text().strip()
            with opener.open(Request(url, headers={"Authorization": f"Bearer {token}"})) as page:
                assert b"shunlu_book_size" in page.read()
            with pytest.raises(HTTPError, match="401"):
                opener.open(url)
