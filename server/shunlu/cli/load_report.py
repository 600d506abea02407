from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from matplotlib.figure import Figure

from shunlu.learning.report import Report
from shunlu.rpc.clients.load.steps import ALL, PERCENTILES, CallStats, LoadStep
from shunlu.terminal import echo

_NAMES = [f"p{q}" for q in PERCENTILES]
_LATE_MS = 10


def print_step(step: LoadStep) -> None:
    figures = step.by_call[ALL]
    latencies = "".join(f"{name} {ms:.2f} ms, " for name, ms in figures.latency_ms.items())
    echo(f"{step.rate_per_s:,g} a second: {latencies}failed: {_failures(figures)}")
    if step.sent_late_p99_ms > _LATE_MS:
        echo(
            f"  The load generator lagged by {step.sent_late_p99_ms:,.0f} ms at p99, which the "
            "latencies include. Give it a core of its own."
        )


def verdict(steps: Sequence[LoadStep]) -> str:
    """Says what rate the server sustained, and what to do. The steps are in order of rate."""
    sustained = list(takewhile(lambda step: not step.by_call[ALL].failures, steps))
    if not sustained:
        return (
            f"Calls failed even at the lowest rate, {steps[0].rate_per_s:,g} a second: "
            f"{_failures(steps[0].by_call[ALL])}. Check the server's log, and try lower --rates."
        )
    best, failed = sustained[-1], steps[len(sustained) :]
    found = (
        f"No call failed at up to {best.rate_per_s:,g} calls a second, where the p99 latency was "
        f"{best.by_call[ALL].latency_ms['p99']:,.1f} ms."
    )
    has_lagged = any(step.sent_late_p99_ms > _LATE_MS for step in (best, *failed[:1]))
    run_again = "load generator lagged, so give it a core of its own and run again"
    if failed:
        add_capacity = "so add workers or replicas before your peak gets there"
        return (
            f"{found} At {failed[0].rate_per_s:,g} a second {_failed_share(failed[0]):.2%} of "
            f"calls failed ({_failures(failed[0].by_call[ALL])}), "
            f"{f'but the {run_again}' if has_lagged else add_capacity}."
        )
    if has_lagged:
        return f"{found} The {run_again}."
    return f"{found} If that latency is acceptable, try higher --rates to find the limit."


def write_report(
    out: Path, steps: Sequence[LoadStep], step_s: float, rejected: Mapping[str, int]
) -> None:
    figures = {"format_version": 1, "step_s": step_s, "steps": steps, "rejected": dict(rejected)}
    report = Report("Latency against rate", verdict(steps))
    report.text(
        f"The test is open-loop, with {step_s:g} s of synthetic Poisson arrivals at each rate. "
        "Latency runs from a call's scheduled time, which avoids coordinated omission. The "
        "percentiles include calls that timed out, and exclude those that were refused."
    )
    report.figure(_plot(steps), "All calls together.")
    rows = [["calls a second", "call", "count", *(f"{name}, ms" for name in _NAMES), "failed"]]
    for step in steps:
        for name, each in step.by_call.items():
            latencies = (f"{each.latency_ms[q]:,.2f}" if each.latency_ms else "" for q in _NAMES)
            rate = f"{step.rate_per_s:,g}"
            rows.append([rate, name, f"{each.calls:,}", *latencies, _failures(each)])
    report.table(rows)
    report.save(out, figures)


def _failures(figures: CallStats) -> str:
    return ", ".join(f"{count:,} {code}" for code, count in figures.failures.items()) or "none"


def _failed_share(step: LoadStep) -> float:
    return sum(step.by_call[ALL].failures.values()) / step.by_call[ALL].calls


def _plot(steps: Sequence[LoadStep]) -> Figure:
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    latency, failed = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    rates, totals = [step.rate_per_s for step in steps], [step.by_call[ALL] for step in steps]
    for name in reversed(_NAMES):
        latencies_ms = [each.latency_ms.get(name, float("nan")) for each in totals]
        latency.plot(rates, latencies_ms, "o-", label=name)
    latency.set(
        ylabel="milliseconds", yscale="log" if any(t.latency_ms for t in totals) else "linear"
    )
    latency.legend()
    shares = [100 * _failed_share(step) for step in steps]
    failed.plot(rates, shares, "o-", color="black", clip_on=False)
    failed.set(xlabel="calls a second", ylabel="failed, %", xlim=0, ylim=(0, 1.1 * max(1, *shares)))
    for axes in (latency, failed):
        axes.grid(alpha=0.3)
    return figure
