"""The watch on Porto's real trips with a phone's faults added, and on Chicago's shuttles.

The faults are simulated. The rules were tuned on the taxis with even numbers, and this tests on the
others.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.safety.porto import DETECTOR, median_s, share, watched
from benchmarks.safety.porto_trips import TaxiTrip, taxi_trips, with_phone_noise, with_stand
from benchmarks.workload import data_folder, free_flow_roads
from shunlu.experiments.running import Experiments
from shunlu.geo import Place
from shunlu.models.live import ModelSnapshot
from shunlu.platform import Platform
from shunlu.roads.network import Roads
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.files import read_trips
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.watches import PointReport, Watches
from shunlu.simulator import trace_driving
from shunlu.store.sqlite import SqliteStore
from shunlu.tables import Column, ReadOptions, read_table, write_table

MAX_OFFSET_S = 600
REPORT_EVERY_S, RIDER_EVERY_S, RIDER_NOISE_M = 15, 10, 8
LEFT_BEHIND_SHARE, SILENT_SHARE, SILENT_S = 0.2, 0.1, 300

Phones = tuple[list[Point], list[Point]]


def stands(trips: Sequence[TaxiTrip], roads: Roads, random: np.random.Generator) -> None:
    standing = [each for trip in trips if (each := with_stand(trip, random))]
    real, spliced = (
        [watched(with_phone_noise(trip, random), roads) for trip in each]
        for each in (trips, standing)
    )
    delays_s = np.array([seen.delay_s(AlertKind.ABNORMAL_STOP) for seen in spliced])
    print(f"With drift and jumps, {len(standing):,} stands.")
    print(f"Caught (≥ 90%): {share(delays_s < np.inf)}, after {median_s(delays_s)} s.")
    for kind in (AlertKind.ABNORMAL_STOP, AlertKind.DEVIATION):
        flagged = [any(alert.kind is kind for alert in seen.trip.alerts) for seen in real]
        print(f"Untouched trips with the same noise, flagged for {kind}: {share(flagged)}.")


def two_phones(trip: TaxiTrip, random: np.random.Generator) -> Phones:
    """Adds a rider, who is sometimes left behind. The driver's phone sometimes falls silent."""
    path = trace_driving.Path(np.array(trip.points))
    left_s, silent_s = random.uniform(path.start_s, path.end_s, 2)
    riding = path
    if random.random() < LEFT_BEHIND_SHARE:
        riding = path.with_stand(left_s, path.end_s - left_s).until(path.end_s)
    silence_s = SILENT_S * (random.random() < SILENT_SHARE)
    driver = [x for x in trip.points if not 0 < x.time_s - silent_s < silence_s]
    return driver, trace_driving.reported(riding, random, RIDER_EVERY_S, RIDER_NOISE_M)


def skewed(points: Sequence[Point], offset_s: float) -> list[Point]:
    return [point._replace(time_s=point.time_s + offset_s) for point in points]


def kinds(alerts: Sequence[Alert]) -> Counter[AlertKind]:
    return Counter(alert.kind for alert in alerts)


def live(watches: Watches, id: str, trip: TaxiTrip, phones: Phones, offsets_s: list[float]):
    """Counts every alert that was ever raised, as each would have reached a person."""
    start_s, end_s = trip.points[0].time_s, trip.points[-1].time_s
    watches.start(id, [PlannedStop(Place(*trip.destination))], start_s, start_s)
    raised: list[Alert] = []
    for after_s, now_s in pairwise(np.arange(start_s - 13, end_s + 15, REPORT_EVERY_S).tolist()):
        batches = ([x for x in each if after_s < x.time_s + 1 <= now_s] for each in phones)
        raised += watches.report(id, PointReport(*map(skewed, batches, offsets_s)), now_s).raised
        watches.maintain(now_s)
    return kinds(raised + watches.end(id, now_s).raised)


def scanned(file: Path, columns: dict, roads: Roads | None) -> dict[str, Counter[AlertKind]]:
    write_table(file, columns)
    trips, _ = read_trips(file, None, ReadOptions())
    for trip in trips:
        DETECTOR.detect(trip, roads, None, may_wait=False)
    return {trip.id: kinds(trip.alerts) for trip in trips}


def table_of(rows: list[tuple]) -> dict:
    ids, phones, *numbers = zip(*rows, strict=True)
    named = zip(("time", "lat", "lng"), map(np.array, numbers), strict=True)
    return {"trip_id": list(ids), "phone": list(phones), **dict(named)}


def clocks(trips: Sequence[TaxiTrip], roads: Roads, random: np.random.Generator, at: Path) -> None:
    # The file repeats an id, and a server refuses a destination that is off its map.
    trips = list({x.id: x for x in trips if roads.map.snap(*x.destination, None, 200)}.values())
    phones = [two_phones(trip, random) for trip in trips]
    wrong_s = random.uniform(-MAX_OFFSET_S, MAX_OFFSET_S, (len(trips), 2))
    served, in_files = [], []
    with closing(SqliteStore(at)) as store:
        platform = Platform(store, Experiments(store, 0), ModelSnapshot, lambda: roads)
        for run, offsets_s in enumerate((0 * wrong_s, wrong_s)):
            rides = list(zip(trips, phones, offsets_s.tolist(), strict=True))
            watches = Watches(WatchSettings(), platform, 0)
            served.append([live(watches, f"{run}-{ride[0].id}", *ride) for ride in rides])
            rows = [
                (trip.id, phone, *point)
                for trip, both, offsets in rides
                for phone, points, offset_s in zip(("driver", "rider"), both, offsets, strict=True)
                for point in skewed(points, offset_s)
            ]
            found = scanned(at / "points.parquet", table_of(rows), roads)
            in_files.append([found[trip.id] for trip in trips])
    print(f"\nBoth clocks up to {MAX_OFFSET_S} s off, {len(trips):,} trips.\n")
    print("| | trips with an alert | the same alerts (≥ 99%) | the same, among those |")
    print("|---|---|---|---|")
    for name, (true, wrong) in (("live", served), ("a file", in_files)):
        is_same = np.array([a == b for a, b in zip(true, wrong, strict=True)])
        has_alert = np.array([bool(each) for each in true])
        print(f"| {name} | {has_alert.sum()} | {share(is_same)} | {share(is_same[has_alert])} |")


def shuttles(data: Path, at: Path) -> None:
    """The publisher cut each trace where it paused. Those that go on from there are joined."""
    names = ("trip_id", "t", "lat", "lon", "x", "y")
    columns = [Column(name, "number") for name in names]
    table = read_table(data / "chicago/traces.csv.gz", columns, timezone="UTC")
    rows = np.column_stack([table.numbers(name) for name in names])
    pieces = np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)
    traces: list[list] = []
    for piece in sorted(pieces, key=lambda each: each[0, 1]):
        for trace in traces:
            _, paused_s, _, _, east_m, north_m = piece[0] - trace[-1][-1]
            if 0 < paused_s < 1800 and np.hypot(east_m, north_m) < 60:
                trace.append(piece)
                break
        else:
            traces.append([piece])
    joined = [np.vstack(trace) for trace in traces if len(trace) > 1]
    points = [(str(i), "driver", *row[1:4]) for i, each in enumerate(joined) for row in each]
    found = scanned(at / "shuttles.parquet", table_of(points), None)
    longest_s = np.array([np.diff(each[:, 1]).max() for each in joined])
    print(f"\n{len(joined)} shuttle traces, sampled every 20 m.")
    for kind in (AlertKind.LOST_SIGNAL, AlertKind.ABNORMAL_STOP):
        print(f"Flagged for {kind}: {share([kind in each for each in found.values()])}.")
    for limit_s in (WatchSettings().lost_signal_s, WatchSettings().stand_s):
        print(f"A pause of over {limit_s} s: {share(longest_s > limit_s)}.")


def main(data: Path, *, validation: bool = False) -> None:
    roads, random = Roads.load(free_flow_roads(data, "porto")), np.random.default_rng(0)
    trips = taxi_trips(data, validation=validation)
    stands(trips, roads, random)
    with tempfile.TemporaryDirectory() as folder:
        clocks(trips, roads, random, Path(folder))
        shuttles(data, Path(folder))


if __name__ == "__main__":
    main(data_folder(__doc__))
