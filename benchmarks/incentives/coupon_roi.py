"""What one budget returns by uplift and allocation, by response, and by a flat rule. Simulated.

Models learn from a trial of 40,000 customers. The true probabilities of 50,000 others test them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from shunlu.incentives.uplift_model import UpliftModel
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.optimize.knapsack import Limit, choose
from shunlu.simulator.customers import CONTROL, FACE_VALUES, draw_customers, run_trial
from shunlu.tables import read_table, write_table

USERS, BUDGET, MARGIN_RATE, SEEDS = 50_000, 5_000, 0.25, 5
FEATURES = "city,orders_90d,days_since_order,coupon_share,order_value"
FACES = np.array(list(FACE_VALUES.values()))


def trained(folder: Path, random: np.random.Generator) -> UpliftModel:
    write_table(folder / "trial.parquet", run_trial(draw_customers(40_000, random), random))
    command = (
        f"uplift train trial.parquet --treatment arm --control {CONTROL} --outcome ordered "
        f"--features {FEATURES} --redeemed redeemed --out model"
    )
    subprocess.check_output([sys.executable, "-m", "shunlu", *command.split()], cwd=folder)
    return UpliftModel.open(folder / "model")


def allocated(gain: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Each user's coupon, or -1."""
    limit = Limit("the budget", cost.ravel(), BUDGET)
    chosen = choose(np.arange(USERS + 1) * len(FACES), gain.ravel(), [limit]).chosen
    return np.where(chosen >= 0, chosen % len(FACES), -1)


def in_turn(order: np.ndarray, cost: np.ndarray, coupon: int) -> np.ndarray:
    given = np.full(USERS, -1)
    given[order[np.cumsum(cost[order, coupon]) <= BUDGET]] = coupon
    return given


def one_seed(seed: int, folder: Path) -> dict[str, tuple[float, float]]:
    random = np.random.default_rng(seed)
    model, users = trained(folder, random), draw_customers(USERS, random)
    write_table(folder / "users.parquet", users.columns)
    table = read_table(folder / "users.parquet", model.columns(), timezone="UTC")
    expected = model.predict(model.features_of(table).values)
    arms = [model.arms.index(name) for name in FACE_VALUES]
    margin = MARGIN_RATE * users.order_value[:, None]
    cost, true_cost = FACES * expected.redemption[:, arms], FACES * users.probabilities[:, 1:]
    true_gain = margin * (users.probabilities[:, 1:] - users.probabilities[:, :1])
    plans = {}
    for coupon, name in enumerate(FACE_VALUES):
        plans[f"flat: {name} at random"] = in_turn(np.arange(USERS), cost, coupon)
        likeliest = np.argsort(-cost[:, coupon])
        plans[f"response: {name} to the likeliest"] = in_turn(likeliest, cost, coupon)
    plans["uplift and allocation"] = allocated(margin * expected.uplift[:, arms], cost)
    plans["allocation knowing the truth"] = allocated(true_gain, true_cost)
    figures = {}
    for name, given in plans.items():
        taken = np.flatnonzero(given >= 0), given[given >= 0]
        figures[name] = true_gain[taken].sum() / true_cost[taken].sum(), true_cost[taken].sum()
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        runs = [one_seed(seed, Path(scratch)) for seed in range(SEEDS)]
    print("| policy (simulated) | incremental ROI | true spend, of the budget |\n|---|---|---|")
    for policy in runs[0]:
        rois, spends = np.array([run[policy] for run in runs]).T
        print(f"| {policy} | {bootstrap_mean(rois):.2f} | {spends.mean() / BUDGET:.1%} |")
