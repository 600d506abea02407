"""Loading a dictionary of ten million users, and asking it.

python -m benchmarks.incentives.coupon_dictionary [--grant-all]
"""

import sys
import tempfile
from pathlib import Path
from time import time

import numpy as np

from benchmarks.harness import empty_call, served, timed_ms
from benchmarks.workload import CACHE
from shunlu.incentives.coupons.dictionary import KIND, Campaign, dictionary_of
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact
from shunlu.v1.coupons_pb2 import GetCouponsRequest
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub

USERS = 10_000_000


def main(models: Path, *, grants_all: bool) -> None:
    ids = [f"{10**18 + 7919 * number}" for number in range(USERS)]
    coupons, face_values = list("abcde"), [1.0, 2.0, 3.0, 4.0, 5.0]
    campaign = Campaign(
        name="all",
        starts_s=0,
        ends_s=time() + 7200,
        coupons=coupons,
        face_values=face_values,
        budget=1e9,
    )
    manifest, _, arrays = dictionary_of(campaign, ids, np.arange(USERS) % 5, np.full(USERS, 0.2))
    registry = model_registry(models)
    registry.repository.add(KIND, Artifact(manifest, arrays=arrays))
    print(
        f"Loaded and checked in {timed_ms(registry.promote, KIND, 1)[0] / 1000:.2f} s (target: 2)."
    )
    with served("--no-map") as bare:
        bare_mb = bare.memory_mb()
    with served("--no-map", "--models", models) as server, empty_call() as empty:
        added_bytes = (server.memory_mb() - bare_mb) * 2**20
        print(f"{added_bytes / USERS:.1f} bytes a user in the server (target: 40).")
        stub, random = IncentiveServiceStub(server.channel), np.random.default_rng(0)
        print("The target for one user who needs no write is 1.3× an empty call.")
        for batch in (1, 100):
            asked = random.choice(USERS, size=(3000, batch), replace=False)
            # The second round finds every user granted.
            for kind in ("first grants", "granted before"):
                times_ms = []
                for numbers in asked:
                    request = GetCouponsRequest(user_ids=[ids[number] for number in numbers])
                    empty_ms = timed_ms(empty)[0]
                    call_ms, reply = timed_ms(stub.GetCoupons, request)
                    assert reply.coupons[0].coupon == "abcde"[numbers[0] % 5]
                    times_ms.append((call_ms, empty_ms))
                ours, floor = np.median(times_ms, axis=0)
                print(
                    f"{batch} users, {kind}: p50 {ours:.2f} ms, "
                    f"empty call {floor:.2f}: {ours / floor:.2f}×"
                )
        if grants_all:
            started_s = time()
            for first in range(0, USERS, 10_000):
                stub.GetCoupons(GetCouponsRequest(user_ids=ids[first : first + 10_000]))
            added_bytes = (server.memory_mb() - bare_mb) * 2**20
            print(f"Granted all in {time() - started_s:.0f} s: {added_bytes / USERS:.1f} B a user.")


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        main(Path(folder), grants_all="--grant-all" in sys.argv)
