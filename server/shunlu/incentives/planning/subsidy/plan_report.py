"""A subsidy plan's expected spend and revenue, as a page and as JSON."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
from shunlu.incentives.planning.subsidy.clock import format_time
from shunlu.incentives.planning.subsidy.control import PlanResult
from shunlu.learning.report import Report
from shunlu.units import DAY_S


def write_report(
    folder: Path, campaign: SubsidyCampaign, planned: PlanResult, lines: Sequence[str]
) -> None:
    budget = float(planned.plan.budget)
    totals = {f"expected_{k}": float(v.sum()) for k, v in planned.expected._asdict().items()}
    verdict = (
        f"The plan expects to spend {totals['expected_spend']:,.0f} of {budget:,.0f}, with a "
        f"revenue of {totals['expected_revenue']:,.0f}. Replan it as the campaign's queries arrive."
    )
    report = Report("Subsidy plan", verdict)
    report.text(*lines)
    report.heading("Spend over time")
    report.figure(
        _spend_plot(campaign, planned),
        "Cumulative spend: what was spent in the slots that are over, and then the forecast.",
    )
    report.save(folder, {"budget": budget, **totals})


def _spend_plot(campaign: SubsidyCampaign, planned: PlanResult) -> Figure:
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    axes, slots = figure.subplots(), campaign.slots
    so_far = np.cumsum([0, *planned.expected.spend])
    axes.plot(np.arange(len(so_far)) * slots.length_s / DAY_S, so_far, label="plan")
    axes.axhline(planned.plan.budget, color="black", linestyle="--", lw=1, label="budget")
    axes.set(xlabel=f"days from {format_time(slots.start_s, campaign.zone)}", ylabel="spend")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower right")
    return figure
