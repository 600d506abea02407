"""Loading a dictionary of ten million users, and asking it."""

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


def main(models: Path) -> None:
    ids = [f"{10**18 + 7919 * number}" for number in range(USERS)]
    campaign = Campaign(name="", starts_s=0, ends_s=time() + 3600, coupons=list("abcde"))
    manifest, _, arrays = dictionary_of(campaign, ids, np.arange(USERS) % 5)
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
        print("The target for one user is 1.3× an empty call.")
        for batch in (1, 100):
            times_ms = []
            for numbers in random.integers(USERS, size=(3000, batch)):
                request = GetCouponsRequest(user_ids=[ids[number] for number in numbers])
                empty_ms, (call_ms, reply) = timed_ms(empty)[0], timed_ms(stub.GetCoupons, request)
                assert reply.coupons[0].coupon == "abcde"[numbers[0] % 5]
                times_ms.append((call_ms, empty_ms))
            ours, floor = np.median(times_ms, axis=0)
            print(f"{batch} users: p50 {ours:.2f} ms, empty call {floor:.2f}: {ours / floor:.2f}×")


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        main(Path(folder))
