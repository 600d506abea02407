"""A campaign's measured effect: as lines, as a page and as JSON."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
from shunlu.incentives.planning.subsidy.clock import format_time
from shunlu.incentives.planning.subsidy.effect import Effect
from shunlu.learning.bootstrap import Estimate, rounded, to_digits
from shunlu.learning.report import Report, interval_plot
from shunlu.tables.database import Values

_LABELS = {
    "added_orders": "added orders",
    "added_revenue": "added revenue",
    "added_revenue_per_unit_spent": "added revenue per unit spent",
    "roi": "ROI",
}


@dataclass(frozen=True)
class EffectReport:
    campaign: SubsidyCampaign
    effect: Effect
    margin: float | None

    def measures(self) -> dict[str, Estimate]:
        effect = self.effect
        found = {"added_orders": effect.added_orders, "added_revenue": effect.added_revenue}
        if spend := effect.treated.spend:
            per_unit = np.array(astuple(effect.added_revenue)) / spend
            found["added_revenue_per_unit_spent"] = Estimate(*per_unit.tolist())
            if self.margin is not None:
                found["roi"] = Estimate(*(self.margin * per_unit).tolist())
        return found

    def lines(self) -> list[str]:
        effect, slots, zone = self.effect, self.campaign.slots, self.campaign.zone
        treated, control = effect.treated, effect.control
        start, end, last = (
            format_time(at_s, zone) for at_s in (slots.start_s, slots.end_s, effect.last_query_s)
        )
        lines = [
            f"The campaign's dates are {start} to {end} ({zone.key}). The log reaches {last}.",
            f"Compared {treated.queries:,} queries in {treated.classes:,} subsidised classes with "
            f"{control.queries:,} in {control.classes:,} control classes.",
        ]
        if control.subsidised_queries:
            lines.append(
                f"Caution: {control.subsidised_queries:,} control queries had a subsidy, which "
                "hides some of the effect. Is this log from this campaign, in its time zone?"
            )
        if effect.other_spend > 0.01 * treated.spend:
            lines.append(
                f"Caution: a further {effect.other_spend:,.0f} was spent where this version gives "
                "nothing, and is not measured. Is it the campaign's last version?"
            )
        return lines

    def rows(self) -> list[list[str]]:
        rows = [[_LABELS[name], rounded(each)] for name, each in self.measures().items()]
        spend = ["spend", f"{self.effect.treated.spend:,.0f}"]
        return [["measure", "estimate (95% confidence interval)"], spend, *rows]

    def columns(self) -> dict[str, Values]:
        measures = self.measures()
        value, low, high = np.array([astuple(each) for each in measures.values()]).T
        return {"measure": list(measures), "value": value, "low": low, "high": high}

    def verdict(self) -> str:
        revenue, roi = self.effect.added_revenue, self.measures().get("roi")
        found = (
            f"A spend of {self.effect.treated.spend:,.0f} added a revenue of {rounded(revenue)}"
            f"{f', for an ROI of {rounded(roi)}' if roi else ''}."
        )
        longer = "so run the campaign longer, or the next with a larger --holdout"
        if revenue.high < 0:
            advice = "The subsidies lost revenue, so stop them and check the log."
        elif roi and roi.high < 1:
            advice = "The added margin does not cover the spend, so spend less or stop."
        elif roi and roi.low > 1:
            advice = "The campaign paid for itself, so keep it running."
        elif revenue.low <= 0:
            advice = f"That is inconclusive, {longer}."
        elif roi:
            advice = f"It raised revenue, but whether it paid is inconclusive, {longer}."
        else:
            advice = "The subsidies raised revenue; give --margin to see whether they paid."
        return f"{found} {advice}"

    def save(self, folder: Path) -> None:
        effect = self.effect
        report = Report("Subsidy campaign", self.verdict())
        report.table(self.rows())
        report.text(*self.lines())
        expected = effect.forecast_added_revenue
        report.figure(
            interval_plot(
                ["measured", "forecast"],
                [effect.added_revenue, Estimate(expected, expected, expected)],
                "added revenue",
                reference=0,
            ),
            "The measured effect with its 95% confidence interval, and the model's forecast for "
            f"the same queries, which is about {to_digits(expected, 2)}.",
        )
        report.heading("The two groups")
        header = "group", "classes", "queries", "order rate", "revenue", "spend"
        groups = {"subsidised": effect.treated, "control": effect.control}
        rows = [
            (
                name,
                f"{x.classes:,}",
                f"{x.queries:,}",
                f"{x.orders / x.queries:.1%}",
                f"{x.revenue:,.0f}",
                f"{x.spend:,.0f}",
            )
            for name, x in groups.items()
        ]
        report.table([header, *rows])
        report.heading("How it was measured")
        report.text(
            "A class is the rides between two areas in one slot of time. The control classes were "
            "drawn at random, and got nothing where the plan would have given a subsidy. The "
            "estimate allows for each class's forecast order rate and for each query's price, and "
            "its interval treats a class as one observation.",
            "Revenue is fares before subsidy, and ROI is added margin over spend. A rider who "
            "waits for a subsidised slot counts as added, and later rides are not counted.",
        )
        figures = {"format_version": 1, "spend": effect.treated.spend, "margin": self.margin}
        by_group = {name: each._asdict() for name, each in groups.items()}
        forecast = {"forecast_added_revenue": expected}
        report.save(folder, {**figures, **self.measures(), **forecast, **by_group})
