import pytest

from shunlu.cli.load_report import verdict, write_report
from shunlu.rpc.clients.load.open_loop import CallOutcome
from shunlu.rpc.clients.load.steps import LoadStep


def step(rate_per_s, latency_ms, refused=0, late_ms=0):
    """Makes a step of 200 calls."""
    codes = ["OK"] * (200 - refused) + ["RESOURCE_EXHAUSTED"] * refused
    return LoadStep.of(rate_per_s, [CallOutcome("call", c, latency_ms, late_ms) for c in codes])


@pytest.mark.parametrize(
    ("steps", "found", "advice"),
    [
        ([step(50, 2), step(1000, 7)], "up to 1,000 calls a second", "try higher --rates"),
        ([step(50, 2), step(100, 7, refused=3)], "was 2.0 ms", "At 100 a second 1.50% of calls"),
        # A clean step above a failed one does not raise the sustained rate.
        ([step(50, 2), step(100, 7, 3), step(200, 9)], "up to 50 calls", "add workers"),
        ([step(50, 2, refused=200)], "50 a second: 200 RESOURCE_EXHAUSTED", "try lower --rates"),
        ([step(50, 40, late_ms=35)], "was 40.0 ms", "The load generator lagged"),
        # A lag hides no failure, whichever of the two steps it is in.
        ([step(50, 40, 0, 35), step(100, 7, 3)], "up to 50", "(3 RESOURCE_EXHAUSTED), but the"),
        ([step(50, 2), step(100, 40, 3, 35)], "up to 50", "(3 RESOURCE_EXHAUSTED), but the"),
    ],
)
def test_the_report_opens_with_the_sustained_rate_and_what_to_do(tmp_path, steps, found, advice):
    first, second = verdict(steps).split(". ")
    assert found in first
    assert advice in second
    write_report(tmp_path, steps, 1, {})
    assert f'"verdict">{first}' in (tmp_path / "report.html").read_text()
