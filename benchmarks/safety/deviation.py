"""The three generations of the deviation alert, by the number of labels. All of it is simulated.

Labels are drawn as surveys draw them: half from the trips on which the rules alert, and weighted.
Every model alerts on as many training trips as the rules do. A row shows the median draw of
labels, with intervals over the test's trips. The F1 gain is over the rules.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.workload import CACHE, data_folder
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.settings import WatchSettings
from shunlu.safety.training.deviation.evaluation import RulesComparison, compare
from shunlu.safety.training.deviation.examples import TripExample, example_of, trip_scores
from shunlu.safety.training.deviation.trainer import fit_detector
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import FEATURES, ROW_WIDTH, TRACE_SENTENCES, Generation
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.simulator.city import write_city
from shunlu.simulator.traces import simulate_rides
from shunlu_kernels.trace_points import DRIVER

TRAINING_TRIPS, TEST_TRIPS = 15_000, 5_000
# By the number of labels. Which few trips get one matters, so the labels are drawn several times.
DRAWS = {50: 5, 500: 3, 5_000: 1}
VARIANTS = ("all", "self-training", "no trace", "no chat", "no calls")
# Seeds 0 and 1 chose the models' designs.
TRAINING_SEED, TEST_SEED = 2, 3
START_S = 1_704_096_000


def city() -> Roads:
    home = CACHE / "deviation"
    if not (home / "roads").exists():
        write_city(home / "city.osm")
        build_roads(home / "city.osm", home / "roads", free_flow=True)
    return Roads.load(home / "roads")


def simulated_cases(roads: Roads, count: int, seed: int) -> list[TripExample]:
    detector, examples = AlertDetector(WatchSettings()), []
    for ride in simulate_rides(roads, count, START_S, seed):
        trip = WatchedTrip.starting(
            ride.id, ride.path.start_s, [PlannedStop(Place(*ride.destination))]
        )
        trip.add_points(DRIVER, ride.points)
        trip.add_conversation(ride.talk.conversation())
        truth = {"deviated": "detour" in ride.events, "has_ticket": ride.has_ticket}
        examples.append(replace(example_of(trip, detector, roads), **truth))
    return examples


def with_labels(examples: Sequence[TripExample], count: int, seed: int) -> list[TripExample]:
    random, weights = np.random.default_rng(seed), {}
    alerted, quiet = (np.flatnonzero([c.rules_alert == each for c in examples]) for each in (1, 0))
    from_alerted = min(count // 2, len(alerted))
    for stratum, size in ((alerted, from_alerted), (quiet, count - from_alerted)):
        weights |= dict.fromkeys(random.choice(stratum, size, replace=False), len(stratum) / size)
    return [
        replace(example, weight=weights[i]) if i in weights else replace(example, deviated=None)
        for i, example in enumerate(examples)
    ]


def without(examples: Sequence[TripExample], modality: str) -> list[TripExample]:
    """Ablates one modality. The rule score still picks the candidate windows."""
    names = {"trace": TRACE_SENTENCES, "chat": CHAT_FEATURES, "calls": CALL_FEATURES}
    blank = np.ones(ROW_WIDTH, np.float32)
    blank[[FEATURES.index(name) for name in names.get(modality, ())]] = np.nan
    blank[len(FEATURES) :] = modality != "trace"
    return [replace(example, rows=example.rows * blank) for example in examples]


def outcome(
    examples: Sequence[TripExample],
    test: Sequence[TripExample],
    generation: Generation,
    variant: str,
) -> RulesComparison | None:
    """Returns None if the trainer refuses, which leaves the rules to serve."""
    modality = variant.removeprefix("no ")
    try:
        model, threshold = fit_detector(
            without(examples, modality), generation, self_training=variant == "self-training"
        )
    except InvalidInput:
        return None
    return compare(test, trip_scores(model.predict, without(test, modality)) >= threshold)


def summary(draws: Sequence[RulesComparison | None]) -> str:
    found = sorted(filter(None, draws), key=lambda each: each.f1_gain.value)
    if not found:
        return f"| | | all {len(draws)} refused"
    middle, worst, best = found[(len(found) - 1) // 2], found[0], found[-1]
    spread = (
        f"{len(found)} of {len(draws)}: {worst.f1_gain.value:+.2f} to {best.f1_gain.value:+.2f}"
    )
    precision, recall = middle.model.precision, middle.model.recall
    return f"{precision:.2f} | {recall:.2f} | {middle.f1_gain:+.2f} | {spread}"


def main(
    training: Sequence[TripExample], test: Sequence[TripExample], draws: Mapping[int, int]
) -> None:
    rules = compare(test, np.array([example.rules_alert for example in test])).rules
    print(f"Simulated: {len(training):,} trips to train on, and {len(test):,} to test.\n")
    print("| labels | generation | variant | precision | recall | F1 gain | draws fitted: gains |")
    print("|---|---|---|---|---|---|---|")
    print(f"| 0 | rules | | {rules.precision:.2f} | {rules.recall:.2f} | | |")
    for count, repeats in draws.items():
        drawn = [with_labels(training, count, seed) for seed in range(repeats)]
        for generation, variant in product(("trees", "network"), VARIANTS):
            found = summary([outcome(examples, test, generation, variant) for examples in drawn])
            print(f"| {count:,} | {generation} | {variant} | {found} |", flush=True)


if __name__ == "__main__":
    data_folder(__doc__)
    roads = city()
    training = simulated_cases(roads, TRAINING_TRIPS, TRAINING_SEED)
    main(training, simulated_cases(roads, TEST_TRIPS, TEST_SEED), DRAWS)
