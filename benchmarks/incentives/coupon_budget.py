"""How near to its budget a served coupon campaign stops, in simulated weeks.

python -m benchmarks.incentives.coupon_budget [--seeds FIRST:END] [--users N]
"""

import argparse
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.experiments.running import Experiments
from shunlu.incentives.coupons.answers import Coupons
from shunlu.incentives.coupons.dictionary import KIND, Campaign, CouponDictionary, dictionary_of
from shunlu.incentives.coupons.redemptions import CouponRedemption
from shunlu.models.live import ModelSnapshot
from shunlu.models.repository import Version
from shunlu.platform import Platform
from shunlu.store.sqlite import SqliteStore

STEP_S, STEPS = 1800, 7 * 48
FACE_VALUES = np.array([2.0, 5.0])


class World(NamedTuple):
    redeem_factor: float = 1
    mean_delay_s: float | None = 3600
    """This is the time from a grant to its redemption's report. With None, none is reported."""
    plan_factor: float = 1
    """The plan's 95th percentile of spend is this many budgets."""


WORLDS = {
    "as forecast, reported an hour after the grant": World(),
    "as forecast, reported a day after": World(mean_delay_s=86_400),
    "as forecast, never reported": World(mean_delay_s=None),
    "twice as often, reported an hour after": World(2),
    "twice as often, reported a day after": World(2, 86_400),
    "a plan of two budgets, never reported": World(1, None, 2),
}


class Week(NamedTuple):
    served_share: float
    spend_share: float
    unguarded_share: float


def play(world: World, users: int, seed: int) -> Week:
    """Each user asks once, at a random time of the week. Delays are exponential."""
    random, ids = np.random.default_rng(seed), [f"user {n}" for n in range(users)]
    coupon, rates = random.integers(2, size=users), random.uniform(0.05, 0.4, users)
    faces = FACE_VALUES[coupon]
    budget = (faces @ rates + 1.645 * np.sqrt(faces**2 @ (rates * (1 - rates)))) / world.plan_factor
    terms = Campaign(
        name="week",
        starts_s=0,
        ends_s=STEP_S * STEPS,
        coupons=["two", "five"],
        face_values=FACE_VALUES.tolist(),
        budget=float(budget),
    )
    manifest, _, arrays = dictionary_of(terms, ids, coupon, rates)
    models = ModelSnapshot({KIND: CouponDictionary(Version(KIND, 1, manifest, b"", arrays))})
    asks_at = random.integers(STEPS, size=users)
    costs = faces * (random.random(users) < world.redeem_factor * rates)
    reported_at = asks_at + np.ceil(random.exponential(world.mean_delay_s or 0, users) / STEP_S)
    is_served, reports = np.zeros(users, bool), defaultdict(list)

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SqliteStore(Path(folder), is_durable=False)) as store,
    ):
        coupons = Coupons(Platform(store, Experiments(store, 0), lambda: models, lambda: None), 0)
        for step in range(STEPS):
            if world.mean_delay_s:
                coupons.redeem(reports[step], step * STEP_S)
            asking = np.flatnonzero(asks_at == step)
            answers = coupons.answer([ids[n] for n in asking], step * STEP_S).by_user
            is_served[asking] = [isinstance(each.coupon, str) for each in answers]
            for n in asking[is_served[asking] & (costs[asking] > 0)]:
                reports[reported_at[n]].append(CouponRedemption(ids[n], float(costs[n]), ids[n]))
    return Week(is_served.mean(), costs @ is_served / budget, costs.sum() / budget)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", default="0:20", help="Those from 1,000 were used for tuning.")
    parser.add_argument("--users", type=int, default=10_000)
    flags = parser.parse_args()
    seeds = range(*map(int, flags.seeds.split(":")))
    print(f"Simulated: {len(seeds)} weeks of {flags.users:,} users. Mean (least to most).\n")
    print("| users redeem | served, % | spend, % of the budget | without the stop |")
    print("|---|---|---|---|")
    for name, world in WORLDS.items():
        weeks = 100 * np.array([play(world, flags.users, seed) for seed in seeds])
        cells = (f"{x.mean():.1f} ({x.min():.1f} to {x.max():.1f})" for x in weeks.T)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
