"""Simulated: what attention over couriers and real-time features gain, on the last days."""

from dataclasses import replace

import numpy as np

from benchmarks.eta.eta_data import print_table
from benchmarks.workload import data_folder
from shunlu.eta.training.comparison import compare
from shunlu.eta.training.durations import durations_of
from shunlu.eta.training.examples import examples_of
from shunlu.learning.bootstrap import Estimate, resampled_counts
from shunlu.simulator.deliveries import FIRST_DAY_S, ZONE, simulate_deliveries

DAYS, ORDERS_A_DAY, SEED = 70, 500, 1


def errors_s(durations, examples, learners, *hidden):
    """Of what training keeps, when it is never shown those groups of features."""
    parts = {n: getattr(examples, n).without(hidden) for n in ("rows", "rows_as_new", "judging")}
    comparison = compare(durations, replace(examples, **parts), learners, 0, lambda: None)
    rows = parts["judging"]
    return np.abs(comparison.estimates_s(rows, comparison.mix)[:, :-3] - rows.targets)


def by_days(gains_s, days):
    """A day's orders share its weather and its couriers, so whole days are resampled."""
    sums_s, counts = np.bincount(days, gains_s), np.bincount(days)
    means_s = [drawn @ sums_s / (drawn @ counts) for drawn in resampled_counts(len(counts))]
    return Estimate(gains_s.mean(), *np.quantile(means_s, [0.025, 0.975]))


def main():
    town = simulate_deliveries(DAYS, ORDERS_A_DAY, SEED)
    durations = durations_of(town.deliveries)
    examples = examples_of(durations, town.deliveries, town.duty, ZONE, None)
    errors = {
        name: errors_s(durations, examples, learners, *hidden)
        for name, (learners, *hidden) in {
            "DeepFM, no couriers": (["deepfm"], "candidates"),
            "DeepFM, a summary of the couriers": (["deepfm"],),
            "attention": (["attention"],),
            "LightGBM, no real time": (["lightgbm"], "real_time"),
            "LightGBM": (["lightgbm"],),
        }.items()
    }
    judged = durations.deliveries[durations.parts.test]
    days = np.array([(each.order.placed_s - FIRST_DAY_S) // 86_400 for each in judged], int)
    days -= days.min()
    names = [span.name for span in durations.spans]
    print(f"Simulated: {len(judged):,} deliveries on {days.max() + 1} days.\n")
    rows = ([name, *(f"{s:.1f}" for s in each.mean(axis=0))] for name, each in errors.items())
    print_table(["MAE, s (simulated)", *names], rows)
    gains = {
        "attention, over no couriers": errors["DeepFM, no couriers"] - errors["attention"],
        "attention, over a summary": errors["DeepFM, a summary of the couriers"]
        - errors["attention"],
        "real-time features": errors["LightGBM, no real time"] - errors["LightGBM"],
    }
    rows = ([name, *(f"{by_days(s, days):.1f}" for s in each.T)] for name, each in gains.items())
    print_table(["gain, s, with a 95% interval (simulated)", *names], rows)


if __name__ == "__main__":
    data_folder(__doc__)
    main()
