"""A plan's forecast: its verdict, and its figures with no more digits than are known."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.planner import FlatOffer, Plan
from shunlu.incentives.planning.coupons.summary import NOTHING_FITS, ROI, coupon_rows
from shunlu.learning.bootstrap import Estimate, rounded, to_digits

_UNCORRECTED = (
    "The gain is uncorrected: it is the model's own prediction, which favours its errors and is "
    "likely too high."
)
_NO_TRIAL_ROWS = (
    "The model keeps no trial rows like these users, on which to correct the gain and the spend. "
    "One that was imported, or saved by 0.1.0, keeps none."
)


@dataclass(frozen=True)
class Forecast:
    options: Options
    goal: Goal
    plan: Plan
    outcome: str
    probability: float | None
    has_cautions: bool

    @cached_property
    def spend(self) -> Estimate:
        return self.plan.spend.interval()

    @property
    def gain_text(self) -> str:
        return rounded(self.plan.gain)

    @property
    def spend_text(self) -> str:
        return rounded(self.spend)

    @property
    def is_corrected(self) -> bool:
        return not math.isnan(self.plan.gain.low)

    @property
    def roi(self) -> Estimate | None:
        """The interval is that of the margin, whose error is far the larger."""
        margin, spend = self.plan.added_margin, self.spend.value
        if not margin or not spend:
            return None
        return Estimate(margin.value / spend, margin.low / spend, margin.high / spend)

    def verdict(self) -> str:
        plan = self.plan
        if not len(plan.rows):
            risk = " With --expected-spend, the budget need hold only on average."
            return NOTHING_FITS + (risk if self.probability and self.goal.budget else "")
        figures = f"a gain in {self.outcome} of {self.gain_text}, for a spend of {self.spend_text}"
        if not plan.flat:
            return f"{_UNCORRECTED} The model predicts {figures}."
        said = [self._comparison(plan.flat), f"Expect {figures}."]
        if plan.gain.high < 0:
            said.append("That is a loss, so do not send it.")
        elif plan.gain.low <= 0:
            said.append("It may add nothing, so run a larger trial before you spend much.")
        elif (roi := self.roi) and roi.high < 1:
            said.append("That is less margin than it costs.")
        elif self.has_cautions:
            said.append("Training raised cautions about the model, so read them before you send.")
        return " ".join(said)

    def _comparison(self, flat: FlatOffer) -> str:
        offer = f"{flat.coupon} for {_share_of_users(flat.share)}"
        if self.plan.is_flat:
            return f"A flat offer beats targeting, so the plan gives {flat.coupon} at random."
        if flat.is_better:
            return f"A flat offer beats targeting, but cannot meet the floors: {offer}."
        if flat.lead.low > 0:
            return f"Targeting beats the best flat offer, {offer}."
        if flat.share == 1 and len(self.plan.rows) == self.plan.user_count and not self.is_mixed:
            return f"The budget covers {offer}."
        return f"The comparison with the best flat offer, {offer}, is inconclusive."

    @property
    def is_mixed(self) -> bool:
        return bool(np.ptp(self.options.coupons.codes[self.plan.rows]))

    def lines(self) -> list[str]:
        plan = self.plan
        lines = [f"{len(plan.rows):,} of {plan.user_count:,} users get a coupon."]
        if len(plan.held_out):
            lines.append(f"{len(plan.held_out):,} others who would get one are the holdout.")
        if not len(plan.rows):
            return lines
        kept = f"with {self.probability:.0%} probability" if self.probability else "on average"
        lines.append(f"The spend keeps to the budget of {self.goal.budget:,.10g} {kept}.")
        if not self.is_corrected:
            return [*lines, _NO_TRIAL_ROWS]
        lines.append("The estimates come from trial rows that the model did not see.")
        return lines + [
            f"The model's predictions meet {flag}, but these estimates fall short of it."
            for flag in self._missed_floors()
        ]

    def _missed_floors(self) -> list[str]:
        plan, goal, spend = self.plan, self.goal, self.spend.value
        returns = (plan.added_margin or plan.added_gmv or plan.gain).value
        floors = {
            "--least-spend": (spend, goal.least_spend),
            "--roi-floor": (returns, goal.roi_floor * spend),
        }
        return [flag for flag, (value, floor) in floors.items() if floor and value < floor]

    def tables(self) -> list[list[list[str]]]:
        rows = self.plan.rows
        return (
            [self.estimate_rows(), coupon_rows(self.options, rows, self.totals)]
            if len(rows)
            else []
        )

    def estimate_rows(self) -> list[list[str]]:
        plan, flat, value = self.plan, self.plan.flat, self.options.value_name(self.goal)
        estimates = {
            "Spend": self.spend,
            self.options.gain_name: plan.gain,
            "Added GMV": plan.added_gmv,
            "Added margin": plan.added_margin,
            ROI: self.roi,
            f"{value}, by the best flat offer": flat and flat.value,
            f"{value}, targeting less flat (paired)": flat and flat.lead,
        }
        rows = ([name, rounded(each)] for name, each in estimates.items() if each)
        return [["", "estimate (95% interval)"], *rows]

    def totals(self, rows: NDArray[np.intp]) -> dict[str, str]:
        """Shares out the expected spend. The gain is corrected only for the whole plan."""
        whole = self.options.cost[self.plan.rows].sum() or 1
        spend = self.options.cost[rows].sum() / whole * self.spend.value
        return {"users": f"{len(rows):,}", "expected spend": to_digits(spend, 3, self.spend.value)}

    def figures(self) -> dict[str, object]:
        plan, flat = self.plan, self.plan.flat
        return {
            "verdict": self.verdict(),
            "gain": plan.gain.value,
            "gain_low": plan.gain.low,
            "gain_high": plan.gain.high,
            "gain_is_corrected": self.is_corrected,
            "predicted_gain": self.options.gain[plan.rows].sum(),
            "budget": self.goal.budget,
            "expected_spend": self.spend.value,
            "spend_low": self.spend.low,
            "spend_high": self.spend.high,
            "users": plan.user_count,
            "users_given": len(plan.rows),
            "users_held_out": len(plan.held_out),
            "added_gmv": plan.added_gmv,
            "added_margin": plan.added_margin,
            "roi": self.roi,
            "is_flat": plan.is_flat,
            "flat_offer": flat and flat._asdict(),
        }


def _share_of_users(share: float) -> str:
    return (
        "everyone"
        if share == 1
        else f"a random {100 * share:.2g}%"
        if share < 0.995
        else "nearly all"
    )
