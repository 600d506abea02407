"""The time of a whole default `shunlu uplift train`, here and in another checkout.

Run as `python -m benchmarks.incentives.uplift_time DATA CHECKOUT`. The two take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.incentives.uplift import HILLSTROM_FEATURES, IHDP_FEATURES, markdown


def seconds(checkout: Path, flags: list[str]) -> tuple[float, float]:
    """Returns the wall time and the CPU time, which include the imports and the report."""
    paths = os.pathsep.join(str(checkout.resolve() / part) for part in ("server", "kernels"))
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "shunlu", "uplift", "train", *flags, "--out", out]
        before = os.times()
        subprocess.run(
            command, env=os.environ | {"PYTHONPATH": paths}, check=True, stdout=subprocess.DEVNULL
        )
        spent = os.times_result(np.subtract(os.times(), before))
    return spent.elapsed, spent.children_user + spent.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("checkout", type=Path, help="the built checkout to compare with")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    folder, checkouts = arguments.data / "uplift", (Path(__file__).parents[2], arguments.checkout)
    with tempfile.NamedTemporaryFile(suffix=".csv") as ihdp:
        pd.read_csv(folder / "ihdp.csv.gz").query("replication == 1").to_csv(ihdp.name, index=False)
        files = {
            "Hillstrom": (folder / "hillstrom.csv.gz", "segment", "No E-Mail", "visit"),
            "IHDP": (ihdp.name, "treatment", "0", "y_factual"),
        }
        rows = []
        for name, features in zip(files, (HILLSTROM_FEATURES, IHDP_FEATURES), strict=True):
            path, treatment, control, outcome = files[name]
            flags = [str(path), "--treatment", treatment, "--control", control]
            flags += ["--outcome", outcome, "--features", ",".join(features)]
            runs = [[seconds(each, flags) for each in checkouts] for _ in range(arguments.repeats)]
            for clock, (here, there) in zip(("wall", "CPU"), np.median(runs, 0).T, strict=True):
                rows.append([name, clock, f"{here:.1f} s", f"{there:.1f} s", f"{here / there:.2f}"])
    markdown(["file", f"median of {arguments.repeats}", "here", "there", "ratio"], *rows)


if __name__ == "__main__":
    main()
