from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from shunlu.cli.terminal import echo
from shunlu.learning.report import Report
from shunlu.rpc.clients.load.steps import ALL, PERCENTILES, Figures, Step

_NAMES = [f"p{q}" for q in PERCENTILES]
_LATE_MS = 10


def print_step(step: Step) -> None:
    figures = step.by_call[ALL]
    latencies = "".join(f"{name} {ms:.2f} ms, " for name, ms in figures.latency_ms.items())
    echo(f"{step.rate_per_s:,g} a second: {latencies}failed: {_failures(figures)}")
    if step.sent_late_p99_ms > _LATE_MS:
        echo(
            f"  This tool sent 1 call in 100 over {step.sent_late_p99_ms:,.0f} ms late, which the "
            "latencies include. Give it a core of its own."
        )


def write_report(
    out: Path, steps: Sequence[Step], step_s: float, rejected: Mapping[str, int]
) -> None:
    figures = {"format_version": 1, "step_s": step_s, "steps": steps, "rejected": dict(rejected)}
    report = Report("Latency against rate")
    report.text(
        f"Made-up calls arrived at random for {step_s:g} s at each rate, whatever became of the "
        "earlier ones. Each is timed from when it was due. A call that timed out is in the "
        "percentiles, and one that was refused is not."
    )
    report.figure(_plot(steps), "All calls together.")
    report.table(
        [
            ["calls a second", "call", "count", *(f"{name}, ms" for name in _NAMES), "failed"],
            *(
                [
                    f"{step.rate_per_s:,g}",
                    name,
                    f"{each.calls:,}",
                    *(f"{each.latency_ms[q]:,.2f}" if each.latency_ms else "" for q in _NAMES),
                    _failures(each),
                ]
                for step in steps
                for name, each in step.by_call.items()
            ),
        ]
    )
    report.save(out, figures)


def _failures(figures: Figures) -> str:
    return ", ".join(f"{count:,} {code}" for code, count in figures.failures.items()) or "none"


def _plot(steps: Sequence[Step]) -> Figure:
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    latency, failed = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    rates, wholes = [step.rate_per_s for step in steps], [step.by_call[ALL] for step in steps]
    for name in reversed(_NAMES):
        latencies_ms = [each.latency_ms.get(name, float("nan")) for each in wholes]
        latency.plot(rates, latencies_ms, "o-", label=name)
    latency.set(
        ylabel="milliseconds", yscale="log" if any(w.latency_ms for w in wholes) else "linear"
    )
    latency.legend()
    shares = [100 * sum(each.failures.values()) / each.calls for each in wholes]
    failed.plot(rates, shares, "o-", color="black", clip_on=False)
    failed.set(xlabel="calls a second", ylabel="failed, %", xlim=0, ylim=(0, 1.1 * max(1, *shares)))
    for axes in (latency, failed):
        axes.grid(alpha=0.3)
    return figure
