"""Serves a synthetic region of over a million segments, with 1,000,000 open orders and `gbdt`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import FORMAT, against_empty, print_stages, proc_mb, served
from benchmarks.matching.region_map import RegionDemand, write_region
from benchmarks.workload import CACHE, data_folder, trained_models
from shunlu.matching.items import Scene
from shunlu.roads.network import Roads
from shunlu.simulator.demand import on_roads
from shunlu.v1 import matching_pb2 as pb

ORDERS, AT_ONCE, CALLS = 1_000_000, 100_000, 3000


def built_region() -> Path:
    """Delete its folder in the cache to time the build again."""
    folder, map_file = CACHE / "region", CACHE / "region.osm.pbf"
    if not folder.exists():
        write_region(map_file)
        started_s = time.perf_counter()
        command = "-m", "shunlu", "roads", "build", map_file, "--out", folder, "--free-flow"
        subprocess.run([sys.executable, *command], check=True)
        peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"Built in {time.perf_counter() - started_s:.0f} s, with {peak_gb:.1f} GB")
    print(f"The folder has {sum(f.stat().st_size for f in folder.iterdir()) / 2**30:.2f} GB")
    return folder


if __name__ == "__main__":
    models, folder = trained_models(data_folder(__doc__)), built_region()
    demand, roads = RegionDemand(time.time() + 3600), Roads.load(folder)
    trips = on_roads(roads, demand.trips(CALLS))
    # The one model ranks both scenes.
    flags = "--roads", folder, "--models", models
    variables = {"SHUNLU_MATCHING__CROSS_CITY__RANKER": "one_off"}

    def requests(*scenes: Scene) -> list[pb.MatchOrdersRequest]:
        return [pb.MatchOrdersRequest(trip=FORMAT.trip(t)) for t in trips if t.scene in scenes]

    with tempfile.TemporaryDirectory(dir=CACHE) as state:
        with served(*flags, state=Path(state), **variables) as server:
            empty_mb, loading_s = server.memory_mb(), 0.0
            for first in range(0, ORDERS, AT_ONCE):
                orders = on_roads(roads, demand.orders(AT_ONCE + 2000, f"order-{first}"))[:AT_ONCE]
                loading_s += server.push_orders(orders)
            held = server.metrics()["shunlu_book_size", "order"]
            print(f"{held:,.0f} orders, loaded at {held / loading_s:,.0f} a second")
            for title, scenes in (("All trips", Scene), ("Cross-city", [Scene.CROSS_CITY])):
                before = server.metrics()
                against_empty(title, server.stub.MatchOrders, requests(*scenes))
                print_stages(server.metrics() - before, "MatchOrders")
            print(f"Memory: {empty_mb:,.0f} MB empty, {server.memory_mb('VmHWM'):,.0f} at its peak")
        print(
            f"The store has {Path(state, 'store.sqlite').stat().st_size / 2**20:,.0f} MB",
            flush=True,
        )
        started_s = time.perf_counter()
        with served(*flags, "--workers", 2, state=Path(state), **variables) as server:
            print(f"Two workers serve it again after {time.perf_counter() - started_s:.0f} s")
            for pid in server.pids():
                own_mb, files_mb = (
                    proc_mb(pid, "smaps_rollup", k) for k in ("Pss_Anon", "Pss_File")
                )
                print(f"  {own_mb:,.0f} MB of its own, and a share of {files_mb:,.0f} MB of files")
