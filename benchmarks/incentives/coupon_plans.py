"""Whether `coupons plan` keeps its budget and tells its gain, in 100 simulated markets.

Run as `python -m benchmarks.incentives.coupon_plans [--against CHECKOUT]`. The other checkout's
model is planned by its own predictions, at the same true spend as ours. Delete the models in
build/benchmarks/coupon_plans when training changes.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.incentives.coupon_markets import Market, market
from benchmarks.workload import CACHE
from shunlu import api
from shunlu.learning.bootstrap import Estimate, bootstrap, weighted_mean

ROLES = "--treatment arm --control none --outcome ordered --redeemed redeemed"


def trained(found: Market, folder: Path, checkout: Path | None = None) -> Path:
    if not (folder / "manifest.json").exists():
        paths = {"PYTHONPATH": f"{checkout}/server:{checkout}/kernels"} if checkout else {}
        with TemporaryDirectory() as scratch:
            found.trial.to_csv(trial := Path(scratch, "trial.csv"), index=False)
            flags = [*ROLES.split(), "--features", ",".join(found.features), "--out", folder]
            command = [sys.executable, "-m", "shunlu", "uplift", "train", trial, *flags]
            subprocess.check_output(command, env=os.environ | paths | {"OMP_NUM_THREADS": "1"})
    return folder


def truth_of(found: Market, plan: api.TableResult, seed: int) -> tuple[float, float, float]:
    """Returns the plan's true gain, its true expected spend, and one draw of its spend."""
    users = plan.table["user_id"].astype(int)
    coupons = plan.table["coupon"].map(list(found.coupons).index).astype(int)
    redeems = (
        np.random.default_rng(seed).random(len(users)) < found.users.redemption[users, coupons]
    )
    spend = redeems @ np.take([*found.coupons.values()], coupons)
    return found.users.uplift[users, coupons].sum(), found.costs[users, coupons].sum(), spend


def flat_gain(found: Market, spend: float) -> float:
    """The coupon is chosen knowing the truth."""
    shares = np.minimum(spend / found.costs.sum(axis=0), 1)
    return (shares * found.users.uplift.sum(axis=0)).max()


def gain_by_predictions(found: Market, model: Path, spend: float) -> float:
    """Bisects the price of spending, until the users' best coupons truly cost `spend`."""
    scored = api.score_uplift(found.users.table, model, quiet=True).table
    gains = scored[[f"uplift_{name}" for name in found.coupons]].to_numpy()
    costs = scored[[f"redemption_{name}" for name in found.coupons]].to_numpy()
    costs = costs * [*found.coupons.values()]
    gains = gains * np.random.default_rng(0).uniform(1, 1.0001, gains.shape)  # It breaks ties.
    low, high = 0.0, 100.0
    for _ in range(45):
        net = gains - (price := (low + high) / 2) * costs
        users = np.flatnonzero(net.max(axis=1) > 0)
        chosen = users, net[users].argmax(axis=1)
        low, high = (price, high) if found.costs[chosen].sum() > spend else (low, price)
    return found.users.uplift[chosen].sum()


def measured(seed: int, against: Path | None) -> dict[str, object]:
    found, folder = market(seed), CACHE / "coupon_plans"
    model = trained(found, folder / f"ours-{seed}")
    limits = {"coupon": found.coupons, "budget": found.budget, "quiet": True}
    plan = api.plan_coupons(found.users.table, model, holdout=0, **limits)
    gain, expected_spend, spend = truth_of(found, plan, seed)
    held = api.plan_coupons(found.users.table, model, campaign="benchmark", **limits)
    held_gain, held_expected_spend, held_spend = truth_of(found, held, seed)
    figures = plan.figures
    amounts = {
        "spend": spend,
        "gain": gain,
        "printed": figures["gain"],
        "predicted": figures["predicted_gain"],
        "flat": flat_gain(found, expected_spend),
        "held_spend": held_spend,
        "held_gain": held_gain * expected_spend / held_expected_spend,
        "held_printed": held.figures["gain"] * expected_spend / held_expected_spend,
    }
    if against:
        other = trained(found, folder / f"other-{seed}", against)
        amounts["other"] = gain_by_predictions(found, other, expected_spend)
    return {
        "kind": found.kind,
        "coupons": len(found.coupons),
        "rows": len(found.trial),
        "covers": figures["gain_low"] <= gain <= figures["gain_high"],
        "held_covers": held.figures["gain_low"] <= held_gain <= held.figures["gain_high"],
        "is_flat": figures["is_flat"],
        # Each market counts alike, whatever its size.
        **{name: amount / found.budget for name, amount in amounts.items()},
    }


def ratio(runs: pd.DataFrame, first: str, second: str) -> Estimate:
    means = [weighted_mean(runs[name].to_numpy()) for name in (first, second)]
    return bootstrap(lambda weights: means[0](weights) / means[1](weights), np.ones(len(runs)))


def print_row(name: str, runs: pd.DataFrame) -> None:
    cells = [
        f"{(runs.spend > 1).sum()} of {len(runs)}",
        f"{runs.spend.mean():.1%}",
        f"{ratio(runs, 'printed', 'gain'):.2f}",
        f"{runs.covers.sum()}",
        f"{ratio(runs, 'gain', 'flat'):.2f}",
        f"{ratio(runs, 'gain', 'other'):.2f}" if "other" in runs else "",
    ]
    print("|", " | ".join([name, *cells]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="a built checkout of another version")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 100), help="tune from 1008 on")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:
        each = pool.map(partial(measured, against=arguments.against), range(*arguments.seeds))
        runs = pd.DataFrame(each)
    print(
        "| simulated | over budget | used | printed ÷ true gain | covered | true gain ÷ the best "
        f"flat offer's | ÷ the other version's |\n{'|---' * 7}|"
    )
    print_row("all", runs)
    for key in ("coupons", "rows", "kind"):
        for value, some in runs.groupby(key):
            print_row(f"{key}: {value}", some)
    names = ("spend", "gain", "printed", "covers")
    print_row("with the default holdout", runs.assign(**{n: runs[f"held_{n}"] for n in names}))
    print(f"The model's own prediction is {ratio(runs, 'predicted', 'gain'):.2f} times the gain.")
    print(f"{runs.is_flat.sum()} plans were flat.")


if __name__ == "__main__":
    main()
