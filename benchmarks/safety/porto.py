"""False alarms on real Porto taxi trips, and how soon a spliced departure or stand is caught.

The defaults were tuned on the taxis with even numbers, and this tests on the others. The plain
rules get the threshold at which they flag the same share of the very trips that test them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from benchmarks.safety.porto_trips import TaxiTrip, taxi_trips, with_departure, with_stand
from benchmarks.workload import CACHE, data_folder, free_flow_roads
from shunlu.geo import Place
from shunlu.learning.bootstrap import Estimate
from shunlu.roads.network import Roads
from shunlu.safety.settings import WatchSettings
from shunlu.safety.training.measures import proportion
from shunlu.safety.watch.alerts import AlertKind
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.map_page import write_map
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.simulator.trace_driving import Car
from shunlu_kernels.earth import Floats
from shunlu_kernels.trace_points import DRIVER, Rows
from shunlu_kernels.trace_scores import score

FALSE_ALARMS = 0.03
RESAMPLES = 1000
DETECTOR = AlertDetector(WatchSettings())


@dataclass(frozen=True)
class Seen:
    trip: WatchedTrip
    windows: Rows
    trouble_s: float

    def delay_s(self, kind: AlertKind) -> float:
        """Returns infinity for a miss. An episode that was already open at the time counts."""
        alerts = (alert for alert in self.trip.alerts if alert.kind is kind)
        times_s = [alert.time_s for alert in alerts if (alert.end_s or np.inf) > self.trouble_s]
        return max(min(times_s, default=np.inf) - self.trouble_s, 0)


def watched(taxi_trip: TaxiTrip, roads: Roads | None) -> Seen:
    stops = [PlannedStop(Place(*taxi_trip.destination))]
    trip = WatchedTrip.starting(taxi_trip.id, taxi_trip.points[0].time_s, stops)
    trip.add_points(DRIVER, taxi_trip.points)
    return Seen(
        trip, DETECTOR.detect(trip, roads, None, may_wait=False).windows, taxi_trip.trouble_s
    )


def our_score(seen: Seen) -> Floats:
    return score(seen.windows, seen.trip.measures)["score_s"]


def off_route_m(seen: Seen) -> Floats:
    return seen.trip.measures["off_route_m"]


def straight_loss_m(seen: Seen) -> Floats:
    """Gives how much further from the destination the car is than it has been."""
    return seen.windows["to_stop_m"] - np.minimum.accumulate(seen.windows["to_stop_m"])


def delays_at_rate(
    rule: Callable[[Seen], Floats], ordinary: Sequence[Seen], spliced: Sequence[Seen]
) -> Floats:
    threshold = np.quantile([rule(seen).max() for seen in ordinary], 1 - FALSE_ALARMS)
    delays_s = []
    for seen in spliced:
        since_s = seen.trip.zero_s + seen.windows["ms"] / 1000 - seen.trouble_s
        delays_s.append(since_s[(rule(seen) > threshold) & (since_s > 0)].min(initial=np.inf))
    return np.array(delays_s)


def share(is_so: Sequence[bool] | Floats) -> str:
    return f"{proportion(np.array(is_so, bool), np.ones(len(is_so))):.1%}"


def median_s(delays_s: Floats, less_s: Floats | None = None) -> str:
    """A miss counts as the longest delay. With `less_s`, the paired difference of the medians."""

    def of(rows: Floats) -> float:
        ours = np.quantile(delays_s[rows], 0.5, method="lower")
        return ours if less_s is None else ours - np.quantile(less_s[rows], 0.5, method="lower")

    draws = np.random.default_rng(0).integers(len(delays_s), size=(RESAMPLES, len(delays_s)))
    interval = np.quantile([of(rows) for rows in draws], [0.025, 0.975], method="nearest")
    return f"{Estimate(of(np.arange(len(delays_s))), *interval):.0f}"


def main(data: Path, *, validation: bool = False) -> None:
    roads, random = Roads.load(free_flow_roads(data, "porto")), np.random.default_rng(0)
    trips, car = taxi_trips(data, validation=validation), Car(roads, random)
    departing = [each for trip in trips if (each := with_departure(trip, car, random))]
    standing = [each for trip in trips if (each := with_stand(trip, random))]
    print(f"{len(trips):,} trips; {len(departing):,} with a departure, {len(standing):,} a stand.")
    print(
        "\n| default rules | real trips flagged (≤ 3%) | spliced caught (≥ 95%) | median delay, s |"
    )
    print("|---|---|---|---|")
    ordinary, departed, stood = (
        [watched(trip, roads) for trip in each] for each in (trips, departing, standing)
    )
    unmapped = [[watched(trip, None) for trip in each] for each in (trips, departing)]
    for name, kind, real, spliced in (
        ("deviation", AlertKind.DEVIATION, ordinary, departed),
        ("deviation, with no map", AlertKind.DEVIATION, *unmapped),
        ("abnormal stop", AlertKind.ABNORMAL_STOP, ordinary, stood),
    ):
        flagged = [any(alert.kind is kind for alert in seen.trip.alerts) for seen in real]
        delays_s = np.array([seen.delay_s(kind) for seen in spliced])
        print(f"| {name} | {share(flagged)} | {share(delays_s < np.inf)} | {median_s(delays_s)} |")

    print(f"\n| at {FALSE_ALARMS:.0%} false alarms | caught | median delay, s | less the score's |")
    print("|---|---|---|---|")
    ours_s = delays_at_rate(our_score, ordinary, departed)
    print(f"| the score | {share(ours_s < np.inf)} | {median_s(ours_s)} | |")
    for name, rule in (
        ("distance from the route", off_route_m),
        ("straight-line distance to the destination", straight_loss_m),
    ):
        delays_s = delays_at_rate(rule, ordinary, departed)
        figures = share(delays_s < np.inf), median_s(delays_s), median_s(delays_s, ours_s)
        print(f"| {name} | {' | '.join(figures)} |")

    print("\nTarget: each plain rule's delay, less the score's, is above 0.")

    page = CACHE / "watch" / "porto.html"
    write_map(page, "Porto", [seen.trip for seen in ordinary], roads, ZoneInfo("Europe/Lisbon"))
    print(f"\nThe flagged trips are drawn in {page}.")


if __name__ == "__main__":
    main(data_folder(__doc__))
