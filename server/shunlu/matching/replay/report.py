"""Writes a replay's report: the verdict, each policy's figures, and a map of the day."""

import math
from collections.abc import Sequence
from datetime import datetime

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot
from shunlu.matching.replay.dispatch import FIX_EVERY_S
from shunlu.matching.replay.figures import BLOCKS, Figures
from shunlu.matching.replay.history import History, Policy
from shunlu.matching.replay.map_page import map_page
from shunlu.matching.replay.outcome import Outcome
from shunlu.roads.network import Roads

_METHOD = (
    "The orders and trips are yours, and the cars are simulated. Each is known only from its "
    "posting on. Every offer is accepted, nobody cancels, and cars keep to their plans, so the "
    "differences between the policies say more than the levels do.",
    "In turn, a new order goes at once to the trip with the least detour, and those that wait are "
    f"tried again every {FIX_EVERY_S} s. In a batch, all that is open is assigned together, and "
    "booked at once. An order that finds no trip waits until its window closes. A driver with no "
    f"rider leaves as late as allowed. Cars report their positions every {FIX_EVERY_S} s, and take "
    "new riders under way.",
    "A wait runs from the opening of the rider's window to the pickup, less the walk. Kilometres "
    "saved are the served riders' direct rides, less the drivers' detours, as if each rider would "
    "otherwise have had a car alone.",
    f"Brackets hold 95% confidence intervals, from a bootstrap over {BLOCKS} blocks of time. They "
    "show how much the figures vary within this history, and not from one day to another.",
)


def verdict(figures: Figures, policies: Sequence[Policy]) -> str:
    """Advises a policy only if it is clearly better than a simpler one."""
    baseline, of = policies[0], {policy: figures.policies[policy.name] for policy in policies}
    most = max(policies, key=lambda policy: of[policy].served)
    if not of[most].served:
        return "No policy serves any order. `shunlu match` counts why the pairs do not fit."

    def serves(policy: Policy) -> str:
        served = f"{of[policy].served:,} of {figures.orders:,} orders"
        return f"{policy.description.capitalize()}, serves {served}"

    if math.isnan(of[baseline].served_share.low) or not of[baseline].served:
        return (
            f"{serves(most)}. That is too little to compare policies on: replay a longer history."
        )
    better = [
        policy
        for policy, each in of.items()
        if each.served_gain.low > 0 and (not policy.batch_s or each.batch_gain.low > 0)
    ]
    if not better:
        return f"{serves(baseline)}, and no policy clearly more. Keep to it, or replay more days."
    best = max(better, key=lambda policy: of[policy].served)
    own, found = of[best], serves(best)
    change_s = own.wait_change_s.value
    return (
        f"{found}: {own.served_gain:+.1%} against {baseline.description}. Switch it on; riders "
        f"then wait {abs(change_s):.0f} s {'longer' if change_s > 0 else 'less'} on average."
    )


def table(figures: Figures) -> list[list[str]]:
    """Returns the main figures, with no intervals but that of the gain."""
    header = ["policy", "served", "gain", "wait, s", "detour, s", "walk, m", "km saved"]
    return [
        header,
        *(
            [
                name,
                f"{each.served:,}",
                "" if name == figures.baseline else _text(each.served_gain, "+.1%"),
                *(
                    _text(figure.value, ",.0f")
                    for figure in (
                        each.mean_wait_s,
                        each.mean_detour_s,
                        each.mean_walk_m,
                        each.saved_km,
                    )
                ),
            ]
            for name, each in figures.policies.items()
        ),
    ]


def build_report(
    figures: Figures, history: History, outcomes: Sequence[Outcome], roads: Roads
) -> Report:
    policies = [outcome.policy for outcome in outcomes]
    own = list(figures.policies.values())
    report = Report("Replay, with simulated cars", verdict(figures, policies))
    first, last = (datetime.fromtimestamp(history.orders[i].time_s, roads.zone) for i in (0, -1))
    report.text(
        f"{figures.orders:,} orders and {figures.trips:,} trips, from {first:%a %d %b %Y, %H:%M} "
        f"to {last:%a %d %b, %H:%M %Z}. Roads: {roads.description}."
    )

    def row(title: str, name: str, spec: str, first: int = 0) -> list[str]:
        return [title, *[""] * first, *(_text(getattr(each, name), spec) for each in own[first:])]

    report.heading("Policies")
    report.table(
        [
            ["", *(policy.description.capitalize() for policy in policies)],
            row("Orders served", "served", ","),
            row("Share of all orders", "served_share", ".1%"),
            row("Against the first policy", "served_gain", "+.1%", first=1),
            [
                "Against booking in turn, with the same walks",
                *(
                    _text(f.batch_gain, "+.1%") if p.batch_s else ""
                    for p, f in zip(policies, own, strict=True)
                ),
            ],
            row("Mean wait, s", "mean_wait_s", ".0f"),
            row("Against the first policy", "wait_change_s", "+.0f", first=1),
            row("90th percentile of the wait, s", "p90_wait_s", ".0f"),
            row("Mean time on board beyond the direct ride, s", "mean_extra_ride_s", ".0f"),
            row("Mean walk at both ends, m", "mean_walk_m", ".0f"),
            row("Trips with riders", "trips_with_riders", ","),
            row("Their mean detour, s", "mean_detour_s", ".0f"),
            row("Kilometres saved", "saved_km", ",.0f"),
            row("Against the first policy", "saved_km_change", "+,.0f", first=1),
        ]
    )
    if own[0].served:
        gains = [Estimate(*(100 * x for x in vars(each.served_gain).values())) for each in own[1:]]
        labels = [policy.description for policy in policies[1:]]
        report.figure(
            interval_plot(labels, gains, "more orders served, %", reference=0),
            f"Each policy against {policies[0].description}.",
        )
    report.heading("The day")
    report.frame(map_page(history, outcomes, roads), "Choose a policy, and move through time.")
    report.heading("Method")
    report.text(*_METHOD)
    return report


def _text(figure: Estimate | float, spec: str) -> str:
    if isinstance(figure, Estimate) and math.isnan(figure.low):
        figure = figure.value
    if isinstance(figure, int):
        return format(figure, spec)
    # `z` keeps the sign off a zero.
    spec = f"+z{spec[1:]}" if spec.startswith("+") else f"z{spec}"
    return "–" if isinstance(figure, float) and math.isnan(figure) else format(figure, spec)
