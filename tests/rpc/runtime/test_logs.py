import json
import re

from tests.rpc.backend import order, refusal, trip, wait_until


def test_the_log_is_json_and_holds_nothing_that_callers_sent(backend):
    log = backend.server.log
    first = len(log)
    backend.put(order(rider_id="private"), order((1.23456, 11.65432), order_id="private"))
    backend.match(trip(driver_id="private"))
    refusal(backend.route, "a", (1.23456, 11.65432))
    wait_until(lambda: any('"Route"' in line for line in log[first:]))

    # gRPC's own notices, as of a connection that another test closed, are plain text.
    ours = [line for line in log if not re.match(r"[IWE]\d{4} |WARNING: All log messages", line)]
    lines = [json.loads(line) for line in ours]
    assert {"method": "Route", "code": "INVALID_ARGUMENT"}.items() < lines[-1].items()
    assert "private" not in "".join(log)
    assert not re.search(r"\d\.\d{4}", "".join(ours))
