import json
import socket
import time

import pytest
import trustme

from shunlu.matching.records import to_record
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.matching.books import opened_book, order, trip, with_riders
from tests.rpc.backend import START_S, serving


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


def test_status_names_each_conflict_of_an_old_store(tmp_path):
    twice, also_open = order("twice", at_s=START_S), order("also-open", at_s=START_S)
    items = [
        with_riders(trip("a", START_S), twice, also_open),
        with_riders(trip("b", START_S), twice),
        also_open,
        order("free", at_s=START_S),
    ]
    now_s = time.time()
    with opened_book(tmp_path, now_s) as book:
        book.store.write([to_record(each, START_S + 3600, now_s) for each in items], now_s)
    with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
        status = "status", "--address", backend.server.address
        text, as_json = shunlu(*status).out, json.loads(shunlu(*status, "--json").out)
    assert [line for line in text.splitlines() if line.startswith("  order")] == [
        "  order 'also-open' is open and in trip 'a'",
        "  order 'twice' is in trip 'a' and in trip 'b'",
    ]
    assert as_json["conflicts"] == [
        {"order_id": "also-open", "trip_ids": ["a"], "open": True},
        {"order_id": "twice", "trip_ids": ["a", "b"], "open": False},
    ]
