"""Simulated: what attention over couriers and real-time features gain, on the last days."""

from dataclasses import replace

import numpy as np

from benchmarks.eta.eta_data import print_table
from benchmarks.workload import data_folder
from shunlu.eta.training.comparison import compare
from shunlu.eta.training.examples import EtaSource, examples_of
from shunlu.learning.bootstrap import bootstrap
from shunlu.simulator.deliveries import FIRST_DAY_S, ZONE, simulate_deliveries

DAYS, ORDERS_PER_DAY, SEED = 70, 500, 1


def errors_s(examples, learners, *hidden):
    """Returns the kept model's test errors, when those groups of features are always masked."""
    masked = {n: getattr(examples, n).without(hidden) for n in ("rows", "cold_start_rows", "test")}
    comparison = compare(replace(examples, **masked), learners, 0, lambda: None)
    return np.abs(comparison.estimates_s(masked["test"])[:, :-3] - examples.test.targets)


def by_days(gains_s, days):
    """A day's orders share its weather and its couriers, so whole days are resampled."""
    sums_s, counts = np.bincount(days, gains_s), np.bincount(days)
    return bootstrap(lambda drawn: drawn @ sums_s / (drawn @ counts), np.ones(len(counts)))


def main():
    town = simulate_deliveries(DAYS, ORDERS_PER_DAY, SEED)
    examples = examples_of(EtaSource(town.deliveries, ZONE, town.duty))
    durations = examples.durations
    errors = {
        name: errors_s(examples, learners, *hidden)
        for name, (learners, *hidden) in {
            "DeepFM, no couriers": (["deepfm"], "candidates"),
            "DeepFM, a summary of the couriers": (["deepfm"],),
            "attention": (["attention"],),
            "LightGBM, no real time": (["lightgbm"], "real_time"),
            "LightGBM": (["lightgbm"],),
        }.items()
    }
    tested = [durations.deliveries[row] for row in durations.test]
    days = np.array([(each.order.placed_s - FIRST_DAY_S) // 86_400 for each in tested], int)
    days -= days.min()
    names = [span.name for span in durations.spans]
    print(f"Simulated: {len(tested):,} deliveries on {days.max() + 1} days.\n")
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
