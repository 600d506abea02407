"""20 minutes of `shunlu load` on two workers, while orders expire and models swap."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks.harness import served
from benchmarks.workload import CACHE, NYC_TRIPS, data_folder, free_flow_roads, trained_models
from shunlu.v1 import models_pb2

MINUTES, RATE_PER_S, SWAP_EVERY_S = 20, 60, 10
# An order starts within two minutes and lasts 15, so the first ones expire during the run.
MIX = "MatchOrders=50,MatchTrips=10,UpsertOrders=20,UpsertTrips=5,RemoveOrders=5,RecordEvents=10"

if __name__ == "__main__":
    data = data_folder(__doc__)
    roads = free_flow_roads(data, "manhattan")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        models = Path(shutil.copytree(trained_models(data), Path(scratch, "models")))
        shutil.copytree(models / "one_off/1", models / "one_off/2")
        with served("--roads", roads, "--models", models, "--workers", 2) as server:
            flags = {
                "--roads": roads,
                "--address": server.launched.address,
                "--trips": data / NYC_TRIPS,
                "--rates": RATE_PER_S,
                "--seconds": 60 * MINUTES,
                "--mix": MIX,
                "--open-orders": 5000,
                "--open-trips": 1000,
                "--ahead-minutes": 2,
                "--out": scratch,
            }
            arguments = (str(each) for pair in flags.items() for each in pair)
            with subprocess.Popen([sys.executable, "-m", "shunlu", "load", *arguments]) as load:
                for swaps in count(1):
                    time.sleep(SWAP_EVERY_S)
                    if load.poll() is not None:
                        break
                    promotion = models_pb2.PromoteModelRequest(
                        name="one_off", version=1 + swaps % 2
                    )
                    server.models.PromoteModel(promotion)
                    if swaps * SWAP_EVERY_S % 60 == 0:
                        orders = server.metrics()["shunlu_book_size", "order"]
                        print(f"{server.memory_mb():,.0f} MB, {orders:,.0f} orders", flush=True)
            metrics = server.metrics()
            errors = [line for line in server.launched.log if '"level": "error"' in line]
        (step,) = json.loads(Path(scratch, "report.json").read_text())["steps"]
    fallbacks = sum(n for key, n in metrics.items() if key[0] == "shunlu_fallbacks_total")
    print(f"{step['by_call']['all']['calls']:,} calls and {swaps - 1} swaps")
    print(f"{len(errors)} errors in the log, {fallbacks:.0f} fallbacks", *errors, sep="\n")
