"""Scoring 20,000,000 simulated users, in one process and on two Ray nodes of one CPU each."""

import argparse
import filecmp
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import duckdb

from benchmarks.incentives.allocation import PEAK
from benchmarks.workload import CACHE
from tests.ray_cluster import two_nodes

CAMPAIGN_USERS = 20_000
TRAIN = (
    "uplift train campaign.parquet --treatment coupon --control none --outcome ordered "
    "--features loyalty,thrift,trips,city --out uplift --learner"
)


def users(count: int) -> str:
    return f"""SELECT range AS user_id, hash(range, 1) % 1000 / 1000 AS loyalty,
        hash(range + 7, 2) % 997 / 997 AS thrift, (hash(range + 11) % 60)::INT AS trips,
        'city ' || hash(range + 13) % 30 AS city FROM range({count})"""


def write_campaign(path: Path) -> None:
    """Coupons move the thrifty."""
    duckdb.sql(
        f"""SELECT *, ['none', 'small', 'large'][user_id % 3 + 1] AS coupon,
            hash(-user_id) % 1009 / 1009 < 0.3 * loyalty + 0.2 * thrift * (user_id % 3) AS ordered
        FROM ({users(CAMPAIGN_USERS)})"""
    ).write_parquet(str(path))


def shunlu(folder: Path, command: str) -> tuple[float, float]:
    """Runs the command, and returns its seconds and its peak memory in MB."""
    started_s = perf_counter()
    ran = [sys.executable, "-c", PEAK, sys.executable, "-m", "shunlu", *command.split()]
    peak_kb = subprocess.check_output(ran, cwd=folder, text=True).splitlines()[-1]
    return perf_counter() - started_s, int(peak_kb) * 1024 / 1e6


def score(folder: Path, title: str, count: int, out: str, flags: str = "") -> None:
    took_s, peak_mb = shunlu(
        folder, f"uplift score {count}.parquet --model uplift --out {out} {flags}"
    )
    print(f"| {count:,} users, {title} | {took_s:.1f} s | {peak_mb:,.0f} MB |", flush=True)


def workers_peak_mb(raylets: set[int]) -> float:
    """Ray ends a job's workers with it, so this is sampled while the job runs."""
    import psutil  # Ray brings it.

    peaks = [0]
    for worker in (child for pid in raylets for child in psutil.Process(pid).children()):
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{worker.pid}/status").read_text()
            peaks.append(int(status.partition("VmHWM:")[2].split()[0]))
    return max(peaks) * 1024 / 1e6


def main(count: int, learner: str) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        write_campaign(folder / "campaign.parquet")
        shunlu(folder, f"{TRAIN} {learner}")
        for size in (count // 10, count):
            duckdb.sql(users(size)).write_parquet(str(folder / f"{size}.parquet"))

        print(
            f"Simulated users with 4 features, 2 arms, the learner {learner}; Parquet in and out."
        )
        print("Target: peak memory that does not grow with the users, and equal results.")
        print("| run | time | the command's peak memory |\n|---|---|---|")
        score(folder, "locally", count // 10, "few.parquet")
        score(folder, "locally", count, "local.parquet")
        with two_nodes() as cluster, ThreadPoolExecutor(1) as pool:
            nodes = cluster.list_all_nodes()
            raylets = {node.all_processes["raylet"][0].process.pid for node in nodes}
            flags = f"--ray {cluster.address}"
            job = pool.submit(score, folder, "on two nodes", count, "ray.parquet", flags)
            peak_mb = 0.0
            while not wait([job], timeout=0.5).done:
                peak_mb = max(peak_mb, workers_peak_mb(raylets))
            job.result()
        print(f"The largest process of a node peaked at {peak_mb:,.0f} MB, with shared memory.")

        is_equal = filecmp.cmp(folder / "local.parquet", folder / "ray.parquet", shallow=False)
        scored = duckdb.read_parquet(str(folder / "ray.parquet"), file_row_number=True)
        in_place = len(scored.filter("user_id = file_row_number AND uplift_small NOT NULL"))
        print(f"Equal to the byte: {is_equal}. Scored and in place: {in_place:,} of {count:,}.")
        if not is_equal or in_place != count:
            sys.exit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=20_000_000)
    parser.add_argument("--learner", default="tree")
    arguments = parser.parse_args()
    main(arguments.users, arguments.learner)
