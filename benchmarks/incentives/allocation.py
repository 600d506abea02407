"""Coupon allocation at scale, and beside OR-Tools alone. The options are simulated."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import duckdb
import numpy as np
from ortools.linear_solver import pywraplp

from benchmarks.harness import timed_ms
from benchmarks.workload import CACHE
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.planning.coupons.budgeting import PROBABILITY
from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import options_by_user
from shunlu.incentives.planning.coupons.planner import Planner
from shunlu.optimize.knapsack import Limit, choose

FACE_VALUES = np.array([2, 5, 8, 12, 15])
BUDGET_A_USER, TRIAL_ROWS = 0.5, 100_000
# A child's peak memory counts its parent's, so this small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def drawn(users: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Larger coupons add more, but less for their money."""
    random = np.random.default_rng(0)
    gain = random.gamma(2, 0.02, (users, 1)) * (FACE_VALUES / 5) ** 0.6
    gain *= random.lognormal(0, 0.2, gain.shape)
    cost = FACE_VALUES * np.minimum(random.beta(2, 8, (users, 1)) + gain, 1)
    return np.arange(users + 1) * len(FACE_VALUES), gain.ravel(), cost.ravel()


def solve(title: str, users: int, target: str = "", cities: int = 0) -> tuple[float, float]:
    starts, gain, cost = drawn(users)
    limits = [Limit("the budget", cost, BUDGET_A_USER * users)]
    if cities:
        random, sizes = np.random.default_rng(1), 1 / np.arange(1, cities + 1)
        city = random.choice(cities, users, p=sizes / sizes.sum())
        budgets = BUDGET_A_USER * np.bincount(city) * random.uniform(0.6, 1.6, cities)
        stock = np.linspace(0.15, 0.02, 5) * users
        limits += [
            Limit("the cities", cost, budgets, city.repeat(5)),
            Limit("the stock", np.ones(len(cost)), stock, np.tile(np.arange(5), users)),
        ]
    solve_ms, choice = timed_ms(choose, starts, gain, limits)
    assert cost[choice.chosen[choice.chosen >= 0]].sum() <= limits[0].capacity
    print(
        f"| {title} | {solve_ms / 1000:.2f} s | {1 - choice.gain / choice.bound:.6%} | {target} |"
    )
    return solve_ms / 1000, choice.gain


def plan(users: int) -> None:
    """Times all that `coupons plan` does between the model's predictions and the files."""
    random, coupons = np.random.default_rng(2), {f"off_{face}": float(face) for face in FACE_VALUES}
    _, gain, cost = drawn(users + TRIAL_ROWS)
    uplift, redemption = (x.reshape(-1, 5).astype(np.float32) for x in (gain, cost))
    redemption /= FACE_VALUES
    own, arms = np.arange(TRIAL_ROWS), random.integers(-1, 5, TRIAL_ROWS)
    rates = redemption[own, arms] - (arms < 0) * uplift[own, arms]
    ordered = 1.0 * (random.random(TRIAL_ROWS) < rates)
    rows = OutOfFoldRows(
        uplift=uplift[own],
        redemption=redemption[own],
        expected_uplift=uplift[own],
        weights=6.0 * (arms[:, None] == np.arange(5)) - 6.0 * (arms[:, None] < 0),
        residuals=ordered - rates,
        variances=rates * (1 - rates),
        arms=arms,
        own_redemption=rates,
        redeemed=ordered,
    )
    options = options_by_user(
        uplift[TRIAL_ROWS:], redemption[TRIAL_ROWS:], coupons, None, None, None
    )
    planner = Planner(options, coupons, rows, np.zeros(5), PROBABILITY)
    plan_ms, found = timed_ms(planner.plan, Goal(BUDGET_A_USER * users), random.random(users) < 0.1)
    assert found.spend.quantiles([PROBABILITY])[0] <= BUDGET_A_USER * users
    print(f"| {users:,}, as a whole plan | {plan_ms / 1000:.2f} s | | 3 s |")


def by_scip(users: int) -> tuple[float, float]:
    """The time of the solve alone, without building the model."""
    _, gain, cost = drawn(users)
    solver = pywraplp.Solver.CreateSolver("SCIP")
    budget, objective = solver.Constraint(0, BUDGET_A_USER * users), solver.Objective()
    for user in range(users):
        one = solver.Constraint(0, 1)
        for option in range(5 * user, 5 * user + 5):
            taken = solver.BoolVar("")
            one.SetCoefficient(taken, 1)
            budget.SetCoefficient(taken, cost[option])
            objective.SetCoefficient(taken, gain[option])
    objective.SetMaximization()
    solver.SetTimeLimit(300_000)
    return timed_ms(solver.Solve)[0] / 1000, objective.Value()


def write_options(path: Path, users: int) -> None:
    _, gain, cost = drawn(users)
    db = duckdb.connect()
    db.register("drawn", {"n": np.arange(len(gain)), "gain": gain, "cost": cost})
    db.sql(
        "SELECT (1000000000000000000 + n // 5 * 7919)::VARCHAR AS user_id, "
        "'off_' || n % 5 AS coupon, gain, cost FROM drawn"
    ).write_parquet(str(path))


def from_parquet(users: int) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        write_options(Path(folder, "options.parquet"), users)
        command = (
            f"coupons allocate options.parquet --budget {BUDGET_A_USER * users} --out p.parquet"
        )
        started_s = perf_counter()
        ran = [sys.executable, "-c", PEAK, sys.executable, "-m", "shunlu", *command.split()]
        *lines, peak_kb = subprocess.check_output(ran, cwd=folder, text=True).splitlines()
    took = f"{perf_counter() - started_s:.1f} s, {int(peak_kb) * 1024 / 1e9:.2f} GB"
    print(f"| from Parquet to plan | {took} | {lines[1]} | 30 s, 2 GB |")


if __name__ == "__main__":
    print("| users × 5 coupons | time | gap | target |\n|---|---|---|---|")
    solve("100, which loads the kernels", 100)
    solve("2,000,000", 2_000_000, "3 s, 0.001%")
    plan(2_000_000)
    from_parquet(2_000_000)
    solve("2,000,000, with 300 cities and stock", 2_000_000, "60 s, 0.01%", cities=300)
    solve("20,000,000", 20_000_000, "60 s, 0.01%")
    (ours_s, ours), (theirs_s, theirs) = solve("20,000", 20_000), by_scip(20_000)
    took = f"{theirs_s:.1f} s, {theirs_s / ours_s:.0f}× ours"
    print(f"| 20,000 by SCIP | {took} | ours gains {ours / theirs - 1:+.6%} | 100×, 0.001% |")
