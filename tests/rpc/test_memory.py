"""A server's memory stays in step with the bytes that it is sent."""

from pathlib import Path

import pytest

from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, order, refusal, serving

DAILY = {"weekdays": range(1, 8), "local_time": "08:00", "time_zone": "UTC"}


@pytest.fixture
def fresh(tmp_path):
    with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
        yield backend


def peak_bytes(backend):
    status = Path(f"/proc/{backend.server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def test_the_days_of_a_regular_order_share_its_blocked_ids(fresh):
    blocked_ids = [f"{i:07}" for i in range(1000)]
    regular = [
        order(pickup_window=None, recurrence=DAILY, blocked_ids=blocked_ids) for _ in range(6000)
    ]
    before = peak_bytes(fresh)
    for first in range(0, len(regular), 20):
        assert {each.outcome for each in fresh.put(*regular[first : first + 20])} == {APPLIED}
    # A packed copy for each of seven days would alone take over seven times the bytes.
    assert peak_bytes(fresh) - before < 7 * sum(each.ByteSize() for each in regular)


def test_32_mib_of_empty_orders_are_refused_unparsed(fresh):
    upsert = fresh.channel.unary_unary("/shunlu.v1.MatchingService/UpsertOrders")
    raw, before = b"\x0a\x00" * (16 << 20), peak_bytes(fresh)
    assert refusal(upsert, raw)[:3] == ("INVALID_ARGUMENT", "TOO_LARGE", "orders")
    # gRPC makes a few copies. Parsed, the orders would take 80 times the bytes.
    assert peak_bytes(fresh) - before < 8 * len(raw)
