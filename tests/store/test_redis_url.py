import shutil
import subprocess
from contextlib import closing

import pytest
import redis

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.redis import RedisStore
from tests.store.valkey import free_port, running_valkey


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def server(folder):
    with running_valkey(folder, "--unixsocket", folder / "socket") as server:
        server.client.execute_command("ACL", "SETUSER", "me", "on", ">p/s@w", "~*", "+@all")
        yield server


@pytest.mark.parametrize(
    ("url", "database"),
    [
        ("redis://{at}", 0),
        ("redis://{at}/", 0),
        ("valkey://{at}/3", 3),
        ("VALKEY://{at}?db=4", 4),
        ("redis://me:p%2Fs%40w@{at}/5", 5),
        ("unix://{folder}/socket?db=6&username=me&password=p%2Fs%40w", 6),
    ],
)
def test_a_url_reaches_its_database(server, folder, url, database):
    server.client.flushall()
    RedisStore(url.format(at=f"127.0.0.1:{server.port}", folder=folder)).close()
    assert list(server.client.info("keyspace")) == [f"db{database}"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:s3cret@{at}/hangzhou", "database must be a number"),
        ("redis://{at}/1/2", "database must be a number"),
        ("redis://{at}?db=-1", "database must be a number"),
        ("redis://{at}/1?db=2", "database twice"),
        ("redis://:s3cret@{at}?ssl=true", "rediss://"),
        ("redis://{at}?ssl_ca_certs=ca.pem", "rediss://"),
        ("redis://{at}?retry_on_timeout=true", "unknown option `retry_on_timeout`"),
        ("redis://{at}?sentinel_password=s3cret", "unknown option"),
        ("redis://{at}?password=a&s3cret", "unknown option"),
        ("redis://{at}?db=1&db=2", "`db` twice"),
        ("rediss://{at}?ssl_check_hostname=perhaps", "true or false"),
        ("redis://:1/s3cret@{at}", "percent-encode"),
        ("redis://:1?s3cret@{at}", "percent-encode"),
        ("redis://:s3cret#@{at}", "percent-encode"),
        ("redis://:[s3cret]@{at}", "must be like"),
        ("redis://127.0.0.1:s3cret", "must be like"),
        ("redis://{at},{at}", "must be like"),
        ("redis://", "must be like"),
        ("unix://", "must be like"),
        ("redis+sentinel://:s3cret@{at}", "name of the primary"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_no_password(server, url, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        RedisStore(url.format(at=f"127.0.0.1:{server.port}"))
    assert (raised.value.field, "s3cret" in str(raised.value)) == ("store", False)


def test_a_database_that_the_server_lacks_is_an_error(server):
    with pytest.raises(Unavailable, match="out of range"):
        RedisStore(f"redis://127.0.0.1:{server.port}/99")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_tls_checks_the_certificate(tmp_path):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=store -addext"
    files = "-keyout", key, "-out", cert
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = {"tls-cert-file": str(cert), "tls-key-file": str(key), "tls-auth-clients": "no"}
    with running_valkey(tmp_path) as server:
        try:
            server.client.config_set("tls-port", port, *(x for pair in tls.items() for x in pair))
        except redis.ResponseError:
            pytest.skip("this server was built without TLS")
        for scheme in ("rediss", "valkeys"):
            with closing(RedisStore(f"{scheme}://127.0.0.1:{port}?ssl_ca_certs={cert}")) as store:
                assert store.changes(0, 9) == []
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            RedisStore(f"valkeys://127.0.0.1:{port}")
