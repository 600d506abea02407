"""A campaign's results as text, as an HTML report, and as the next model's training data."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.campaigns.design import SLICE, CampaignDesign, PlanForecast
from shunlu.incentives.planning.campaigns.orders import Orders
from shunlu.incentives.planning.campaigns.results import (
    CampaignResults,
    Effect,
    ReportSettings,
    UserOutcomes,
)
from shunlu.learning.bootstrap import Estimate, rounded
from shunlu.learning.report import Report, interval_plot
from shunlu.tables import Column, read_table, write_table
from shunlu.units import DAY_S

PAGE, TRAINING = "report.html", "training.csv"


def verdict(orders: Orders, results: CampaignResults, settings: ReportSettings) -> str:
    """Says in two sentences whether the model beat random targeting, and what to do next."""
    lead, model = results.conversion_over_random, results.model
    if not lead or not model:
        return (
            "The groups are too small to compare the model with random targeting. Raise --count, "
            "and check that the model predicts a positive uplift for enough users."
        )
    if lead.low > 0:
        found, advice = "beats", "Keep targeting with the model, in --mode weekly."
    elif lead.high < 0:
        found, advice = "does worse than", f"Stop using the model, and retrain on {TRAINING}."
    else:
        found, advice = "does not differ significantly from", "Run a larger trial to find out."
    if _ends_early(orders, settings):
        advice = "The orders end before the window does, so run this report again when it closes."
    elif lead.high >= 0:
        advice = _objection(model, lead, results.roi_over_random) or advice
    points = Estimate(100 * lead.value, 100 * lead.low, 100 * lead.high)
    return (
        f"The model {found} random targeting: {points:+.2f} percentage points of incremental "
        f"conversion. {advice}"
    )


def plan_verdict(orders: Orders, results: CampaignResults, settings: ReportSettings) -> str:
    """Says what a plan of coupons added, and what to do next."""
    if not (model := results.model):
        return "The plan has too small a holdout to be measured. Give the next one --holdout."
    added, roi = model.added_conversions, model.incremental_roi
    if _ends_early(orders, settings):
        advice = "The orders end before the window does, so run this report again when it closes."
    elif added.high < 0:
        advice = "Its users ordered less than the holdout, so stop sending these coupons."
    elif added.low <= 0:
        advice = "That is not significant, so hold out more users next time."
    elif roi and roi.high < 1:
        advice = "It cost more than it added, so cut the cost before sending again."
    else:
        advice = "It worked, so keep planning with a holdout."
    return f"The plan made {rounded(added)} more users order. {advice}"


def against_forecast(forecast: PlanForecast, results: CampaignResults) -> list[str]:
    line = (
        f"The plan was forecast to add {forecast.gain} to {forecast.outcome}, for a spend of "
        f"{forecast.spend}."
    )
    return [line] if results.model else []


def _objection(model: Effect, lead: Estimate, roi_lead: Estimate | None) -> str:
    """A model can lead in conversion while its users are merely put off less, or cost more."""
    if model.incremental_conversion.high < 0:
        return "The model's group ordered less than its holdout, so stop sending this offer."
    if lead.low > 0 and model.incremental_conversion.low <= 0:
        return "The model's group did not clearly outdo its holdout, so test the offer again."
    if model.incremental_roi and model.incremental_roi.high < 1:
        return "The model's group cost more than it added, so cut the cost before sending again."
    if roi_lead and roi_lead.high < 0:
        return "Its ROI is significantly lower, so allocate by cost too, with shunlu coupons plan."
    return ""


def findings(
    orders: Orders, results: CampaignResults, settings: ReportSettings, *, has_costs: bool
) -> list[str]:
    start_s = settings.send_time_s
    lines = [
        f"The window is the {settings.window_days:g} days from {_when(start_s)}.",
        "Brackets are 95% confidence intervals. All arms are pooled, so the intervals need no "
        "correction for the number of arms.",
    ]
    if _ends_early(orders, settings):
        lines.append(f"The orders end at {_when(orders.last_s)}, so the figures are provisional.")
    if orders.has_dates_only and ((start_s - orders.times_s) % DAY_S != 0).all():
        lines.append(
            "The orders have dates but no times, so those of the send's own day are left out. "
            "To count them, give that date as --send-time."
        )
    if results.roi_over_random:
        lines.append(f"ROI, model minus random: {results.roi_over_random:+.2f}.")
    if results.model and (roi := results.model.incremental_roi):
        paid = "paid" if roi.low > 1 else "did not pay" if roi.high < 1 else "may not have paid"
        lines.append(f"The model's group {paid} for itself: its ROI is {roi:.2f}.")
    elif results.model and not results.model.added_margin:
        lines.append("For ROI, give the orders a column margin, or give --order-margin.")
    if not orders.table.has("discount"):
        effect = "only the sends count as cost" if has_costs else "the coupons' ROI is unknown"
        lines.append(f"The orders have no column discount, so {effect}.")
    return lines


def effect_rows(results: CampaignResults) -> list[list[str]]:
    """Returns a table of the groups' effects, with its header."""
    effects = _effects(results)
    columns = [
        {
            "users sent to": f"{each.sent:,}",
            "users held out": f"{each.held:,}",
            "conversion, sent to": f"{each.sent_conversion:.2%}",
            "conversion, held out": f"{each.held_conversion:.2%}",
            "incremental conversion": f"{each.incremental_conversion:+.2%}",
            "added conversions": rounded(each.added_conversions),
            "cost": f"{each.cost:,.2f}",
            "added margin": _optional(each.added_margin, ",.0f"),
            "ROI": _optional(each.incremental_roi, ".2f"),
        }
        for each in effects.values()
    ]
    names = columns[0] if columns else {}
    return [["", *effects], *([name, *(each[name] for each in columns)] for name in names)]


def write_report(
    name: str, verdict: str, lines: list[str], results: CampaignResults, out: Path
) -> None:
    report = Report(f"Campaign {name}", verdict)
    report.text(*lines)
    report.table(effect_rows(results))
    effects = _effects(results)
    points = [
        Estimate(100 * gain.value, 100 * gain.low, 100 * gain.high)
        for gain in (each.incremental_conversion for each in effects.values())
    ]
    if points:
        report.figure(
            interval_plot(list(effects), points, "incremental conversion, in percentage points", 0),
            "The share who ordered among those sent to, minus that share in the holdout.",
        )
    if rois := {name: e.incremental_roi for name, e in effects.items() if e.incremental_roi}:
        report.figure(
            interval_plot(list(rois), list(rois.values()), "ROI", 1),
            "Added margin over the cost of sends and redemptions. Above 1, a group paid off.",
        )
    report.save(out, results)


def write_outcomes(
    folder: Path | None, design: CampaignDesign, outcomes: UserOutcomes, file: Path
) -> None:
    """Writes the random slice of the design in that folder, or with no folder all the users."""
    columns: dict[str, NDArray[np.generic]] = {
        "ordered": (outcomes.orders > 0).astype(np.int8),
        "redeemed": (outcomes.discount > 0).astype(np.int8),
        **({} if outcomes.margin is None else {"window_margin": outcomes.margin}),
    }
    if not folder:
        users = {"user_digest" if design.has_digests else "user_id": design.user_ids}
        return write_table(file, {**users, "group": design.groups, **columns})
    table = read_table(folder / SLICE, [Column("user_id", "text")], timezone="UTC")
    places = {id: at for at, id in enumerate(design.user_ids)}
    rows = [places[id] for id in table.texts("user_id")]
    return table.write_with(file, {name: values[rows] for name, values in columns.items()})


def _effects(results: CampaignResults) -> dict[str, Effect]:
    both = {"chosen by the model": results.model, "chosen at random": results.random}
    return {name: effect for name, effect in both.items() if effect}


def _ends_early(orders: Orders, settings: ReportSettings) -> bool:
    return orders.last_s < settings.send_time_s + (settings.window_days - 1) * DAY_S


def _optional(estimate: Estimate | None, spec: str) -> str:
    return format(estimate, spec) if estimate else "unknown"


def _when(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%F %R} UTC"
