"""Dose response: Karlan and Zinman's real trial of interest rates, and plans on 27 cash amounts.

`karlan-zinman` splits the offers at random, 60% for training, 20% for validation and 20% for the
test. The waves are strata with their own rates, so they cannot serve as the split.
`simulated` runs the markets of dose_markets.py. Seeds 0 to 99 are the test, and tuning uses others.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.incentives.dose_markets import AMOUNTS, FEATURES, market
from shunlu import api
from shunlu.learning.bootstrap import bootstrap_mean

NUMBERS = [
    *("grossincome", "dependants", "dormancy", "itcscore", "appscore", "lastterm", "lastamount"),
    *("trcount", "married", "female", "edhi", "age", "rural"),
]
CATEGORIES = ["province", "risk", "wave"]
USUAL_RATE, TERM_MONTHS = 11.75, 4  # The rate is in % a month, and high-risk clients pay it.
RATES = np.array([9.75, 7.75, 5.75, 3.75])
BANDWIDTH = 3.0


def split(data: Path, part: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    offers = pd.read_csv(data / "uplift" / "karlan_zinman.csv.gz")
    offers["user_id"] = np.arange(len(offers))
    fifths = np.random.default_rng(2008).permutation(len(offers)) % 5
    held_out = 4 if part == "test" else 3
    return offers[fifths < held_out], offers[fifths == held_out]


def logistic(train: pd.DataFrame, test: pd.DataFrame, outcome: str, rate: str) -> np.ndarray:
    """The rate is a "number" or an "arm", or "absent". Cross-validation picks the ridge penalty."""
    both, known = pd.concat([train, test]), train[NUMBERS]
    numbers = both[NUMBERS].clip(known.quantile(0.01), known.quantile(0.99), axis=1)
    numbers = numbers.assign(offer4=both.offer4) if rate == "number" else numbers
    numbers = (numbers - numbers[: len(train)].mean()) / numbers[: len(train)].std()
    words = both[CATEGORIES].astype(str).assign(stratum=both.risk + both.wave.astype(str))
    words = words.assign(arm=both.offer4.astype(str)) if rate == "arm" else words
    parts = numbers.fillna(0), numbers.isna(), pd.get_dummies(words)
    design = np.hstack(parts, dtype=float)
    model = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 9),
        cv=3,
        scoring="neg_log_loss",
        solver="newton-cholesky",
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    model.fit(design[: len(train)], train[outcome])
    return model.predict_proba(design[len(train) :])[:, 1]


def at_own_rate(model: api.TrainedModel, test: pd.DataFrame, outcome: str) -> np.ndarray:
    rates, places = np.unique(test.offer4, return_inverse=True)
    scored = api.score_uplift(test, model, doses=rates, quiet=True).table
    uplifts = scored[[f"uplift_{rate}" for rate in rates]].to_numpy(float)
    return scored[f"baseline_{outcome}"].to_numpy(float) + uplifts[np.arange(len(test)), places]


def local_linear(offers: pd.DataFrame, rate: float) -> np.ndarray:
    """Returns weights whose mean product with an outcome estimates its mean at that rate."""
    weights = np.zeros(len(offers))
    for rows in offers.groupby("wave").indices.values():
        gaps = offers.offer4.to_numpy()[rows] - rate
        design = np.column_stack([np.ones(len(rows)), gaps])
        weighted = design.T * (1 - np.abs(gaps) / BANDWIDTH).clip(0)
        weights[rows] = len(rows) * np.linalg.solve(weighted @ design, weighted)[0]
    return weights


def plan_rows(model: api.TrainedModel, train: pd.DataFrame, test: pd.DataFrame) -> Iterator[str]:
    """A cut costs the interest that it forgoes on a loan of the mean size, if one is taken.

    Only high-risk clients were offered every rate, so they are the audience. The estimates are
    doubly robust, and use nothing of the dose model but its plan.
    """
    users, rates = test[test.risk == "HIGH"], np.r_[USUAL_RATE, RATES]
    loan = train.loansize[(train.risk == "HIGH") & (train.tookup == 1)].mean()
    faces = (USUAL_RATE - rates) / 100 * TERM_MONTHS * loan
    worlds = pd.concat([users, *(users.assign(offer4=rate) for rate in rates)])
    own, *expected = logistic(train, worlds, "tookup", "number").reshape(-1, len(users))
    weights = np.array([local_linear(users, rate) for rate in rates])
    loans = (np.array(expected) + weights * (users.tookup.to_numpy() - own)).T
    gains, costs = 1000 * (loans - loans[:, :1]), loans * faces
    yield f"\n{len(users):,} high-risk clients. A point of rate costs {faces[1] / 2:.0f} a loan."
    yield "| budget a client | spent | plan, loans added per 1,000 | flat rate | flat | lead |"
    yield "|---|---|---|---|---|---|"
    for budget in 3, 6, 12:
        coupons = dict(zip(map(str, RATES), faces[1:], strict=True))
        plan = api.plan_coupons(
            users, model, coupon=coupons, budget=budget * len(users), holdout=0, quiet=True
        ).table
        given = dict(zip(plan.user_id.astype(int), plan.coupon.astype(float), strict=True))
        places = [list(rates).index(given.get(user, USUAL_RATE)) for user in users.user_id]
        taken = np.arange(len(users)), places
        spent = costs[taken].mean()
        # A rate between two of the coupons is a mix of them.
        mix = np.array([np.interp(spent, costs.mean(axis=0), each) for each in np.eye(len(rates))])
        figures = gains[taken], gains @ mix, gains[taken] - gains @ mix
        of_plan, of_flat, lead = (f"{bootstrap_mean(each):.1f}" for each in figures)
        yield f"| {budget} | {spent:.1f} | {of_plan} | {rates @ mix:.2f} | {of_flat} | {lead} |"


def karlan_zinman(data: Path, part: str) -> None:
    train, test = split(data, part)
    print(f"{len(train):,} offers for training, and {len(test):,} for the {part}.")
    print("| outcome | model | log loss | less the dose model's, × 1,000 |\n|---|---|---|---|")
    for outcome in "applied", "tookup":
        model = api.train_uplift(
            train,
            dose="offer4",
            control=USUAL_RATE,
            strata=["risk", "wave"],
            outcome=outcome,
            features=NUMBERS + CATEGORIES,
            categorical=["wave"],
            quiet=True,
        )
        predictions = {
            "dose model": at_own_rate(model, test, outcome),
            "logistic regression with the rate": logistic(train, test, outcome, "number"),
            "the same, with one arm for each rate": logistic(train, test, outcome, "arm"),
            "the same, without the rate": logistic(train, test, outcome, "absent"),
        }
        y = test[outcome].to_numpy()
        losses = {name: -xlogy(y, p) - xlogy(1 - y, 1 - p) for name, p in predictions.items()}
        for name, each in losses.items():
            excess = bootstrap_mean(1000 * (each - losses["dose model"]))
            print(f"| {outcome} | {name} | {each.mean():.5f} | {excess:+.2f} |", flush=True)
    print(*plan_rows(model, train, test), sep="\n")


def one_market(seed: int) -> dict[str, float | str]:
    """The budget would give everyone an amount of between 1 and 6."""
    kind, trial, users, probabilities, redemptions, is_stratified = market(seed)
    gains, costs = probabilities - probabilities[:, :1], redemptions * np.r_[0, AMOUNTS]
    budget = costs[:, np.random.default_rng(seed).integers(2, 13)].sum()
    model = api.train_uplift(
        trial,
        dose="amount",
        strata=["region"] if is_stratified else [],
        outcome="ordered",
        features=FEATURES,
        redeemed="redeemed" if "redeemed" in trial else None,
        quiet=True,
    )
    coupons = {str(amount): amount for amount in AMOUNTS}
    plan = api.plan_coupons(users, model, coupon=coupons, budget=budget, holdout=0, quiet=True)
    taken = (
        plan.table.user_id.astype(int),
        AMOUNTS.searchsorted(plan.table.coupon.astype(float)) + 1,
    )
    gain, spend, figures = gains[taken].sum(), costs[taken].sum(), plan.figures
    is_redeemed = np.random.default_rng([seed, 1]).random(len(taken[1])) < redemptions[taken]
    return {
        "kind": kind,
        "covers": figures["gain_low"] <= gain <= figures["gain_high"],
        "overspends": AMOUNTS[taken[1] - 1] @ is_redeemed > budget,
        "used": spend / budget,
        "printed": figures["gain"],
        "gain": gain,
        "flat": np.interp(spend, costs.sum(axis=0), gains.sum(axis=0)),
    }


def simulated(first_seed: int, count: int) -> None:
    runs = pd.DataFrame(map(one_market, range(first_seed, first_seed + count)))
    print(
        "| users (simulated) | plans | interval covers | over budget | budget used | "
        "printed ÷ true gain | true gain ÷ a flat amount's at equal spend | worst |"
    )
    print("|---" * 8 + "|")
    for kind, each in [*runs.groupby("kind"), ("all", runs)]:
        ratios = (each.gain / each.flat).to_numpy()
        print(
            f"| {kind} | {len(each)} | {each.covers.sum()} | {each.overspends.sum()} | "
            f"{each.used.mean():.0%} | {each.printed.sum() / each.gain.sum():.2f} | "
            f"{bootstrap_mean(ratios):.2f} | {ratios.min():.2f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("which", nargs="?", choices=["karlan-zinman", "simulated"])
    parser.add_argument("--part", choices=["validation", "test"], default="test")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--markets", type=int, default=100)
    flags = parser.parse_args()
    if flags.which != "simulated":
        karlan_zinman(flags.data, flags.part)
    if flags.which != "karlan-zinman":
        simulated(flags.first_seed, flags.markets)
