import re

from shunlu.v1.events_pb2 import Event
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import order, serving, shown, trip

DESIGN = """
name = "trial"
share = 0.0
arms = [{name = "old"}, {name = "new", settings = {medium = {nearest = 0}}}]
"""


def test_from_the_start_to_the_report(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNLU_DRAIN_S", "0")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trial.toml").write_text(DESIGN)
    with serving("--roads", TOWN.folder) as backend:

        def run(*arguments):
            return shunlu("experiment", *arguments, "--address", backend.server.address)

        def drive():
            """Drivers take the order 8 times in 10 in the new arm, and else 2 times."""
            replies = [backend.match(trip(driver_id=f"driver-{n}")) for n in range(100)]
            are_new = ["nearest" not in reply.matches[0].channels for reply in replies]
            for n, (reply, is_new) in enumerate(zip(replies, are_new, strict=True)):
                kind = Event.KIND_COMPLETED if n % 10 < (8 if is_new else 2) else Event.KIND_SHOWN
                backend.record(shown(reply.request_id, rider, kind=kind))
            return sum(are_new)

        rider = backend.stored(order()).order_id
        assert run("list").out == "There are no experiments.\n"
        for _ in range(2):
            assert "running on 0%" in run("start", "trial.toml").out
        assert drive() == 0
        assert "50 is not from 0 to 1" in run("ramp", "trial", 50).error
        assert "running on 100%" in run("ramp", "trial", 1).out
        assert 35 < (in_new := drive()) < 65
        assert "stopped at" in run("stop", "trial").out
        assert drive() == 0
        assert "has been stopped" in run("ramp", "trial", 1).error
        assert "no experiment is called 'other'" in run("stop", "other").error

    early = shunlu("experiment", "report", "trial").out
    assert "0 users have outcomes due" in early
    assert "There is too little data" in early
    printed = shunlu("experiment", "report", "trial", "--complete").out
    assert "100 users have outcomes due" in printed
    assert re.search(r"new raises the posted-to-completed rate: \+\d{3}\.\d%", printed)
    page = (tmp_path / "trial.html").read_text()
    assert "Lift in posted to completed" in page
    assert f"<td>rule ({in_new})</td><td>medium.nearest = 0</td>" in page
    assert "It has trial." in shunlu("experiment", "report", "other").error
