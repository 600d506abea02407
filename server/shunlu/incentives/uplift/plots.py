from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.uplift.curves import STEPS, Curves


def curves_plot(curves: Mapping[str, Curves], outcome: str) -> Figure:
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    shares = np.linspace(0, 100, STEPS + 1)
    panels = {
        ("Qini curve", f"added {outcome} among the treated"): [c.qini for c in curves.values()],
        ("Uplift curve", f"added {outcome} per user"): [c.uplift for c in curves.values()],
    }
    for axes, ((title, label), lines) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, points in zip(curves, lines, strict=True):
            (line,) = axes.plot(shares, [point.value for point in points], label=name)
            band = [point.low for point in points], [point.high for point in points]
            axes.fill_between(shares, *band, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.plot([0, 100], [0, lines[0][-1].value], "--", color="grey", label="random")
        axes.set(title=title, xlabel="% of users targeted, best first", ylabel=label)
    figure.axes[0].legend(frameon=False)
    return figure


def deciles_plot(curves: Curves, outcome: str) -> Figure:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes, deciles, observed = figure.subplots(), range(1, 11), curves.observed_by_decile
    axes.bar(deciles, [each.value for each in observed], color="C0", alpha=0.4, label="observed")
    axes.vlines(deciles, [each.low for each in observed], [each.high for each in observed])
    axes.plot(deciles, curves.predicted_by_decile, "o-", color="C3", label="predicted")
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(xticks=deciles, xlabel="decile, best first", ylabel=f"uplift in {outcome}")
    axes.legend(frameon=False)
    return figure
