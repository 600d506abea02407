import json
import time

from shunlu.matching.records import to_record
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.matching.books import opened_book, order, trip, with_riders
from tests.rpc.backend import START_S, serving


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
