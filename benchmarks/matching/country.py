"""Builds and serves a simulated country of 10,000,000 segments, with 1,000,000 orders and `gbdt`.

The map and its roads stay in the cache, and so does the loaded store, until its first order is due.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, against_empty, print_stages, proc_mb, served
from benchmarks.matching.country_demand import CountryDemand, Period
from benchmarks.matching.country_map import lay_out, write_country
from benchmarks.roads.live_traffic import ORDERS_SPAN_S, update_under_load
from benchmarks.workload import CACHE, trained_models
from shunlu.matching.items import Scene, Trip
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.v1 import matching_pb2 as pb

STEPS = ("build", "empty", "match-orders", "match-trips", "traffic", "workers")
ORDERS, TRIPS, AT_ONCE = 1_000_000, 100_000, 100_000
CALLS, LONG_CALLS, WARMING_CALLS = 3000, 1000, 300
LONG_TRIP_M = (270_000, 330_000)
# Live speeds reach an hour ahead, so the first orders are due a little sooner.
FIRST_ORDER_IN_S = 45 * 60
# The one model ranks every search.
RANKERS = {f"SHUNLU_MATCHING__{name}__RANKER": "one_off" for name in ("CROSS_CITY", "RIDER_SIDE")}
ONE_STREET = """<osm version="0.6">
<node id="1" lat="31" lon="112"/><node id="2" lat="31" lon="112.01"/>
<way id="1"><nd ref="1"/><nd ref="2"/><tag k="highway" v="residential"/></way>
</osm>"""


class Country:
    """A share of the country has that share of its cities, orders and stored trips."""

    def __init__(self, data: Path, share: float) -> None:
        self._data, self._share, self._cities = data, share, lay_out(share)
        self.folder = CACHE / f"country-{share:g}"
        self._map_file = CACHE / f"{self.folder.name}.osm.pbf"
        self._store = CACHE / f"{self.folder.name}-store"

    @cached_property
    def roads(self) -> Roads:
        return Roads.load(self.folder)

    @cached_property
    def demand(self) -> CountryDemand:
        # The stored items have another seed, so that no request repeats one of them.
        return CountryDemand(self._data, self._cities, self.roads, seed=1)

    @cached_property
    def segments(self) -> int:
        return int(self.roads.map.drivable().sum())

    def build(self) -> None:
        if not self._map_file.exists():
            # A child's peak memory counts this process's, which must therefore stay small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_country, self._data, self._cities, self._map_file).result()
        command = "-m", "shunlu", "roads", "build", self._map_file, "--out", self.folder
        started_s = time.perf_counter()
        with subprocess.Popen([sys.executable, *command]) as build:
            _, status, usage = os.wait4(build.pid, 0)
        if status:
            sys.exit(f"The build failed with exit code {os.waitstatus_to_exitcode(status)}.")
        print(
            f"Built {len(self._cities)} cities in {time.perf_counter() - started_s:,.0f} s "
            f"({usage.ru_utime + usage.ru_stime:,.0f} s of CPU), "
            f"with {usage.ru_maxrss / 2**20:.1f} GB at the peak"
        )

    @contextmanager
    def serving(
        self, roads: Path, title: str, *flags: object, state: Path | None = None
    ) -> Iterator[Served]:
        flags = "--roads", roads, "--models", trained_models(self._data), *flags
        started_s = time.perf_counter()
        with served(*flags, state=state, **RANKERS) as server:
            print(
                f"{title}: SERVING after {time.perf_counter() - started_s:.1f} s, "
                f"with {server.memory_mb():,.0f} MB resident"
            )
            yield server

    def measure_empty(self) -> None:
        disk_bytes = sum(file.stat().st_size for file in self.folder.iterdir())
        print(
            f"{self.segments:,} directed segments; the folder has {disk_bytes / 2**20:,.0f} MB, "
            f"{disk_bytes / self.segments:,.0f} bytes a segment"
        )
        with tempfile.TemporaryDirectory() as scratch:
            map_file, tiny = Path(scratch, "street.osm"), Path(scratch, "roads")
            map_file.write_text(ONE_STREET)
            build_roads(map_file, tiny)
            # A first start may compile Numba's kernels, which takes time and memory.
            for title in ("One street", "One street again"):
                with self.serving(tiny, title) as server:
                    tiny_mb = server.memory_mb()
        trips = self.demand.trips(WARMING_CALLS, _period_from(time.time() + FIRST_ORDER_IN_S))
        with self.serving(self.folder, "An empty book") as server:
            # Searches allocate their scratch memory, and may read pages that loading did not.
            for request in _searches(trips):
                server.stub.MatchOrders(request)
            memory_mb = server.memory_mb()
        print(
            f"  {memory_mb:,.0f} MB after searches, less one street's {tiny_mb:,.0f} MB: "
            f"{(memory_mb - tiny_mb) * 2**20 / self.segments:,.0f} bytes a segment"
        )

    def copy_store(self, state: Path) -> Period:
        """Copies the loaded store, which writes and live speeds would spoil for the next run."""
        stamp = self._store / "first_order_s"
        if not stamp.exists() or float(stamp.read_text()) < time.time():
            shutil.rmtree(self._store, ignore_errors=True)
            first_s = time.time() + FIRST_ORDER_IN_S
            self._load_store(_period_from(first_s))
            stamp.write_text(str(first_s))
        shutil.copytree(self._store / "state", state, dirs_exist_ok=True)
        print(f"The store has {(state / 'store.sqlite').stat().st_size / 2**20:,.0f} MB")
        return _period_from(float(stamp.read_text()))

    def _load_store(self, period: Period) -> None:
        demand = CountryDemand(self._data, self._cities, self.roads)
        orders, trips = round(self._share * ORDERS), round(self._share * TRIPS)
        with self.serving(self.folder, "To load the store", state=self._store / "state") as server:
            orders_s = sum(
                server.push_orders(
                    demand.orders(min(AT_ONCE, orders - first), period, f"order-{first}")
                )
                for first in range(0, orders, AT_ONCE)
            )
            stored = [replace(t, id=f"stored-{t.id}") for t in demand.trips(trips, period)]
            trips_s = server.push_trips(stored)
            print(
                f"  Loaded {orders / orders_s:,.0f} orders and {trips / trips_s:,.0f} trips "
                f"a second, with {server.memory_mb('VmHWM'):,.0f} MB at the peak"
            )

    def match_orders(self, server: Served, period: Period) -> None:
        def is_long(trip: Trip) -> bool:
            ends = (self.roads.snap(end, "") for end in (trip.origin, trip.destination))
            return LONG_TRIP_M[0] <= self.roads.cost(*ends, "").distance_m <= LONG_TRIP_M[1]

        within = self.demand.trips(CALLS, period, cross_city_share=0)
        _time_calls(server, "MatchOrders", "Within a city", _searches(within))
        long = self.demand.trips(LONG_CALLS, period, cross_city_share=1, is_wanted=is_long)
        for scene in (Scene.CROSS_CITY, Scene.ONE_OFF):
            requests = _searches([replace(trip, scene=scene) for trip in long])
            _time_calls(server, "MatchOrders", f"300 km, in the scene {scene}", requests)

    def match_trips(self, server: Served, period: Period) -> None:
        orders = self.demand.orders(CALLS, period, "asking")
        requests = [pb.MatchTripsRequest(order=FORMAT.order(order)) for order in orders]
        _time_calls(server, "MatchTrips", "MatchTrips", requests)

    def start_workers(self, state: Path) -> None:
        with self.serving(self.folder, "Two workers", "--workers", 2, state=state) as server:
            for pid in server.pids():
                own_mb, files_mb, shared_mb = (
                    proc_mb(pid, "smaps_rollup", f"Pss_{kind}")
                    for kind in ("Anon", "File", "Shmem")
                )
                print(
                    f"  {own_mb:,.0f} MB of its own, and {files_mb + shared_mb:,.0f} MB "
                    "as its share of files and shared memory"
                )


def _period_from(first_s: float) -> Period:
    return Period(first_s, first_s + ORDERS_SPAN_S)


def _searches(trips: Sequence[Trip]) -> list[pb.MatchOrdersRequest]:
    return [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in trips]


def _time_calls(server: Served, method: str, title: str, requests: Sequence[object]) -> None:
    before = server.metrics()
    against_empty(title, getattr(server.stub, method), requests)
    print_stages(server.metrics() - before, method)


def run_with_orders(country: Country, steps: set[str], state: Path) -> None:
    stored = country.copy_store(state)
    # No request may be due before the run ends.
    period = stored._replace(from_s=max(stored.from_s, time.time() + 15 * 60))
    if steps - {"workers"}:
        with country.serving(country.folder, "The loaded store", state=state) as server:
            orders, trips = (
                server.metrics()["shunlu_book_size", kind] for kind in ("order", "trip")
            )
            print(f"  It holds {orders:,.0f} orders and {trips:,.0f} trips")
            if "match-orders" in steps:
                country.match_orders(server, period)
            if "match-trips" in steps:
                country.match_trips(server, period)
            if "traffic" in steps:
                print("New speeds")
                update_under_load(server, country.roads, country.demand, stored)
    if "workers" in steps:
        country.start_workers(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("--share", type=float, default=1, help="of the country, such as 0.1")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="default: all")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    country, steps = Country(arguments.data, arguments.share), set(arguments.steps)
    if "build" in steps or not country.folder.exists():
        country.build()
    if "empty" in steps:
        country.measure_empty()
    if with_orders := steps - {"build", "empty"}:
        with tempfile.TemporaryDirectory(dir=CACHE) as state:
            run_with_orders(country, with_orders, Path(state))


if __name__ == "__main__":
    main()
