"""Measures the recall of the shortlist, and what the grid and graph channels add to it.

Every model is trained on a simulated week. The ranker's top 20 are its highest scores among all
feasible matches, before re-ranking.

The first part compares the learned coarse ranker with the rule in its place, on the standard
workload. The second part simulates the same drivers on later days, with no shortlist, so that they
can accept any feasible order. It then asks which shortlists would have held that order.
"""

import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import (
    CACHE,
    DRIVERS,
    NYC_TRIPS,
    Workload,
    data_folder,
    free_flow_roads,
    simulated_logs,
    trained_models,
)
from shunlu._native import FeasibleMatches
from shunlu.api.dictionaries import build_habits, build_recall
from shunlu.app import App, AppSettings
from shunlu.cli import rank
from shunlu.cli.simulate import demand_of
from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.learning.bootstrap import Estimate, bootstrap, bootstrap_mean
from shunlu.matching.batches import only
from shunlu.matching.items import Person, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.options import NO_OPTIONS, SearchOptions
from shunlu.matching.ranking.ranker import Ranker, RankingRequest
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.ranking.settings import RULE
from shunlu.matching.settings import MatchingSettings
from shunlu.model_kinds import live_models
from shunlu.models.repository import Repository
from shunlu.simulator.drivers import Driver
from shunlu.simulator.market import LEAD_S, Market, midnight_of
from shunlu.stopwatch import Stopwatch
from shunlu.tables import ReadOptions

ORDERS, TRIPS, TOP = 100_000, 1000, 20
# The channels are compared on shortlists of this size, and only trips with more matches count.
SHORTLIST_SIZE = 100
NO_SHORTLIST = {"shortlist_size": 10_000}
NO_DEMOTIONS = {"alike_keep": 1, "overexposed_keep": 1}

SCENES = "one_off", "nearby"
ORDERS_A_DAY = 30_000
TEST_DAYS = [date(2024, 1, 8) + timedelta(number) for number in range(5)]
CHANNELS_TURNED_OFF = {
    "neither": ("grid", "graph"),
    "grid": ("graph",),
    "graph": ("grid",),
    "both": (),
}


def ranker_of(models: Path, scene: str, **changes: object) -> Ranker:
    settings = MatchingSettings().ranking()[scene].model_copy(update=changes)
    return Rankers({scene: settings}, live_models(Repository(models))).usual()[scene]


def top_and_shortlists(
    matcher: Matcher,
    trip: Trip,
    exhaustive: Ranker,
    rankers: list[Ranker],
    now_s: float,
    options: SearchOptions = NO_OPTIONS,
) -> tuple[FeasibleMatches, set[str], list[set[str]]] | None:
    """Returns the feasible matches, the top 20 and the shortlists, unless a shortlist holds all."""
    snapped = matcher.snapper.trip(trip, now_s)
    search = matcher.index.feasible_orders(matcher.cost_model.weighted(snapped.days, now_s), now_s)
    if len(matches := search.run()) <= SHORTLIST_SIZE:
        return None
    context = matcher.ranking_context(trip, snapped, now_s)

    def ranked(ranker: Ranker, limit: int) -> Ranking:
        return only(ranker.rank([RankingRequest(search, context, limit, options)], Stopwatch()))

    top = set(ranked(exhaustive, len(matches)).ids[:TOP])
    return matches, top, [set(ranked(each, TOP).shortlist.ids()) for each in rankers]


def print_coarse_recall(workload: Workload, trips: list[Trip], models: Path) -> None:
    exhaustive = ranker_of(models, "one_off", **NO_SHORTLIST, **NO_DEMOTIONS)
    assert exhaustive.name != RULE
    rankers = [ranker_of(models, "one_off"), ranker_of(models, "one_off", ranker=RULE)]
    recalls = []
    for trip in trips:
        if found := top_and_shortlists(workload.matcher, trip, exhaustive, rankers, workload.now_s):
            _, top, shortlists = found
            recalls.append([len(top & ids) / TOP for ids in shortlists])
    learned, by_rule = np.array(recalls).T
    print(f"{models.name}, on {len(learned):,} trips with over {SHORTLIST_SIZE} matches:")
    print(f"  the learned coarse ranker  {bootstrap_mean(learned):.1%}")
    print(f"  the rule in its place      {bootstrap_mean(by_rule):.1%}")


class Search(NamedTuple):
    trip: Trip
    top: set[str]
    favourite: str
    """The driver's true utility is highest for this order. No model knows that utility."""
    shortlists: list[set[str]]
    """There is one for each entry of CHANNELS_TURNED_OFF."""


class ObservedMarket(Market):
    """Notes, at each search, the shortlist that each choice of channels would have made."""

    def observe(self, models: Path) -> list[Search]:
        self._searches: list[Search] = []
        self._rankers = {
            scene: [without(models, scene, off) for off in CHANNELS_TURNED_OFF.values()]
            for scene in SCENES
        }
        # The market's own rankers have no shortlist, and see its real-time features.
        self._exhaustive = self.book.rankers.usual()
        assert all(self._exhaustive[scene].name != RULE for scene in SCENES)
        return self._searches

    def search(self, driver: Driver, trip: Trip, random: np.random.Generator, now_s: float) -> None:
        exhaustive, rankers = self._exhaustive[trip.scene], self._rankers[trip.scene]
        # The market itself skips a trip that is off the map.
        with suppress(InvalidInput):
            if found := top_and_shortlists(self.book.matcher, trip, exhaustive, rankers, now_s):
                matches, top, shortlists = found
                ids = matches.ids()
                utilities = driver.utilities_minor(matches.rows, [self.dropoffs[id] for id in ids])
                self._searches.append(Search(trip, top, ids[utilities.argmax()], shortlists))
        super().search(driver, trip, random, now_s)


def without(models: Path, scene: str, channels: tuple[str, ...]) -> Ranker:
    usual = MatchingSettings().ranking()[scene]
    quotas = {
        band: getattr(usual, band).model_copy(update=dict.fromkeys(channels, 0))
        for band in ("short", "medium", "long")
    }
    return ranker_of(models, scene, shortlist_size=SHORTLIST_SIZE, **quotas)


def models_with_channels(data: Path, ranker: str) -> Path:
    models = CACHE / f"{ranker}-with-channels"
    if not models.exists():
        build_habits(simulated_logs(data), models=models, promote=True)
        build_recall(simulated_logs(data), models=models, promote=True)
        rank.train(simulated_logs(data), models, ranker, list(SCENES), promote=True)
    return models


def simulate_test_days(data: Path, models: Path) -> tuple[list[Search], dict[str, str]]:
    """Returns the searches, and the accepted order of each trip that has one."""
    with tempfile.TemporaryDirectory() as state:
        settings = AppSettings.model_validate(
            {
                "roads": free_flow_roads(data, "manhattan"),
                "models": models,
                "state": state,
                "logs": {"min_free_gb": 0},
                "matching": dict.fromkeys(SCENES, NO_SHORTLIST | NO_DEMOTIONS),
            }
        )
        with closing(App(settings, 0, simulated=True)) as app:
            zone = app.roads.zone
            demand = demand_of(app.roads, 0, data / NYC_TRIPS, ReadOptions(zone.key))
            market = ObservedMarket(
                app.book,
                app.recorder,
                app.maintain,
                demand,
                orders_a_day=ORDERS_A_DAY,
                drivers=DRIVERS,
                seed=0,
            )
            searches = market.observe(models)
            for day in TEST_DAYS:
                market.schedule_day(day)
                market.run_until(end_s := midnight_of(day + timedelta(1), zone) - LEAD_S)
            app.maintain(end_s)
            app.recorder.flush(end_s)
        logs = LogReader(Path(state) / "logs")
        accepted = logs.columns("SELECT query_id, item_id FROM outcomes WHERE accepted")
    return searches, dict(zip(accepted["query_id"], accepted["item_id"], strict=True))


def mean_by_driver(values: np.ndarray, driver_ids: list[str]) -> Estimate:
    """Resamples drivers, since one driver's searches are alike."""
    _, driver = np.unique(driver_ids, return_inverse=True)
    sums, counts = np.bincount(driver, values), np.bincount(driver)
    return bootstrap(lambda weights: weights @ sums / (weights @ counts), np.ones(len(sums)))


def print_channel_recall(searches: list[Search], accepted: dict[str, str]) -> None:
    cases = defaultdict(list)
    for search in searches:
        scene, trip_id = search.trip.scene.value, search.trip.id
        cases[scene, "the ranker's top 20"].append((search, search.top))
        cases[scene, "the driver's favourite"].append((search, {search.favourite}))
        if trip_id in accepted:
            cases[scene, "the accepted order"].append((search, {accepted[trip_id]}))
    for (scene, target), pairs in sorted(cases.items()):
        drivers = [search.trip.driver.id for search, _ in pairs]
        neither, *others = np.array(
            [[len(wanted & ids) / len(wanted) for ids in s.shortlists] for s, wanted in pairs]
        ).T
        print(f"  {scene}, {target}, in {len(pairs):,} searches:")
        print(f"    with neither  {mean_by_driver(neither, drivers):.2%}")
        for name, recalls in zip(list(CHANNELS_TURNED_OFF)[1:], others, strict=True):
            print(f"    {name:14}{mean_by_driver(100 * (recalls - neither), drivers):+.2f} points")


def main() -> None:
    data = data_folder(__doc__)
    workload = Workload(data)
    workload.load(workload.orders(ORDERS))
    trips = [
        replace(trip, driver=Person(f"driver-{i % DRIVERS}"))
        for i, trip in enumerate(workload.trips(TRIPS))
    ]
    print_coarse_recall(workload, trips, trained_models(data, "gbdt"))
    print_coarse_recall(workload, trips, trained_models(data, "leaf-deep", with_dictionaries=True))
    for ranker in ("gbdt", "leaf-deep"):
        observed = simulate_test_days(data, models_with_channels(data, ranker))
        print(f"{ranker}, simulated: the shortlist's recall, and what each channel adds to it")
        print_channel_recall(*observed)


if __name__ == "__main__":
    main()
