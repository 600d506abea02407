"""Replays the New York morning at typical times, with a quarter of its rides as drivers."""

from msgspec.structs import replace

from benchmarks.harness import timed_ms
from benchmarks.matching.assignment_markets import City
from benchmarks.workload import data_folder, typical_roads
from shunlu.api.matching import play_policy
from shunlu.api.run import Run
from shunlu.app import matcher_in_memory
from shunlu.matching.replay import report
from shunlu.matching.replay.figures import figures_of
from shunlu.matching.replay.history import History, policies, posting_of
from shunlu.roads.network import Roads
from shunlu.settings import Settings
from shunlu.terminal import print_table

BATCH_S, WALK_M = 60, 300

if __name__ == "__main__":
    data, settings = data_folder(__doc__), Settings()
    city, folder = City(data, "manhattan"), typical_roads(data, "manhattan")
    market = city.market(city.rides, seed=0)
    snapper = matcher_in_memory(settings, Roads.load(folder)).snapper
    walkers = [replace(order, max_walk_m=WALK_M) for order in market.orders]
    history = History(
        *(
            [posting_of(snapper, each, each.window.earliest_s) for each in items]
            for items in (walkers, market.trips)
        )
    )
    print(f"{len(history.orders):,} orders and {len(history.trips):,} trips, with simulated cars")
    outcomes = []
    for policy in policies([BATCH_S], anyone_walks=True):
        played_ms, outcome = timed_ms(play_policy, Run(), settings, folder, history, policy, 0)
        outcomes.append(outcome)
        print(f"{policy.name}: {played_ms / 1000:.0f} s", flush=True)
    figures = figures_of(history, outcomes)
    print_table(report.table(figures))
    for name, each in figures.policies.items():
        print(
            f"{name}: riders against in turn {each.batch_gain:+.1%}; against the baseline, wait "
            f"{each.wait_change_s:+.0f} s and {each.saved_km_change:+,.0f} km saved"
        )
