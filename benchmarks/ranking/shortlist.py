"""How much of the fine ranker's top 20, among all that fits, the shortlist holds.

On the standard workload, with models trained on simulated logs. The top is by score, before the
re-rank, with ties by id. Beside the learned coarse ranker stands the rule in its place.
"""

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import DRIVERS, Workload, data_folder, trained_models
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.matching.items import Person, Trip
from shunlu.matching.ranking.ranker import Ranker
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.settings import RULE, RankingSettings
from shunlu.model_kinds import live_models
from shunlu.models.repository import Repository
from shunlu.stopwatch import Stopwatch

ORDERS, TRIPS, TOP = 100_000, 1000, 20
SCENE = "one_off"


def ranker_of(repository: Repository, **settings: object) -> Ranker:
    return Rankers(
        {SCENE: RankingSettings.model_validate(settings)}, repository and live_models(repository)
    ).usual()[SCENE]


def shares_held(workload: Workload, trips: list[Trip], repository: Repository) -> np.ndarray:
    """For each trip with more fits than a shortlist has places: by the model, and by the rule."""
    whole = ranker_of(repository, shortlist_size=10_000, alike_keep=1, overexposed_keep=1)
    assert whole.name != RULE
    coarse = ranker_of(repository), ranker_of(repository, ranker=RULE)
    matcher, now_s, shares = workload.matcher, workload.now_s, []
    for trip in trips:
        snapped = matcher.snapper.trip(trip, now_s)
        fits = matcher.index.feasible_orders(snapped.days, now_s)
        if len(fits) > RankingSettings().shortlist_size:
            context = matcher.ranking_context(trip, snapped, now_s)
            top = set(whole.rank(fits, context, len(fits), Stopwatch()).ids[:TOP])
            lists = (each.shortlist(fits, context, TOP).ids() for each in coarse)
            shares.append([len(top.intersection(ids)) / TOP for ids in lists])
    return np.array(shares)


def main() -> None:
    workload = Workload(data_folder(__doc__))
    workload.load(workload.orders(ORDERS))
    trips = [
        replace(trip, driver=Person(f"driver-{i % DRIVERS}"))
        for i, trip in enumerate(workload.trips(TRIPS))
    ]
    for ranker, is_full in (("gbdt", False), ("leaf-deep", True)):
        models = trained_models(workload.data, ranker, with_dictionaries=is_full)
        learned, by_rule = shares_held(workload, trips, Repository(models)).T
        print(f"{models.name}, on the {len(learned):,} trips that more than a shortlist fit:")
        print(f"  the learned coarse ranker  {bootstrap_mean(learned):.1%}")
        print(f"  the rule in its place      {bootstrap_mean(by_rule):.1%}")


if __name__ == "__main__":
    main()
