"""CPU time and peak memory of `rank train`, on a simulated log and on one of ten times the days.

Each run is a process of its own, so its figures include starting Python and the libraries. Run as
`python -m benchmarks.ranking.training_scale`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHUNLU = sys.executable, "-m", "shunlu"
CITY = "import sys, pathlib, shunlu.simulator.city as c; c.write_city(pathlib.Path(sys.argv[1]))"
DAYS = 10, 100


def run(*command: object) -> tuple[float, float, str]:
    """Returns CPU seconds, peak megabytes and the output.

    Linux starts a child's peak at its parent's, so this process imports nothing large.
    """
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def main(home: Path) -> None:
    roads = home / "roads"
    run(sys.executable, "-c", CITY, home / "city.osm")
    run(*SHUNLU, "roads", "build", home / "city.osm", "--out", roads)
    for days in DAYS:
        logs, models = home / f"logs-{days}", home / f"models-{days}"
        run(*SHUNLU, "simulate", "--roads", roads, "--days", days, "--out", logs)
        run(*SHUNLU, "profiles", "build", logs, "--models", models, "--promote")
    for ranker in ("gbdt", "leaf-deep"):
        costs = []
        for days in DAYS:
            flags = "--ranker", ranker, "--models", home / f"models-{days}"
            cpu_s, peak_mb, output = run(*SHUNLU, "rank", "train", home / f"logs-{days}", *flags)
            print(f"{ranker}, {output.split(', split')[0]}: {cpu_s:.1f} s, {peak_mb:,.0f} MB")
            costs.append((cpu_s, peak_mb))
        time, memory = (large / small for small, large in zip(*costs, strict=True))
        print(f"  {time:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
