"""`shunlu travel evaluate`, with its defaults, on Foursquare's check-ins in New York.

The data is from Yang, Zhang, Zheng and Yu (2015).
"""

import json
import subprocess
import sys

from benchmarks.workload import CACHE, data_folder

OUT = CACHE / "travel" / "foursquare"


def cell(estimate: dict[str, float] | None) -> str:
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**estimate) if estimate else "-"


if __name__ == "__main__":
    log = data_folder(__doc__) / "travel" / "foursquare_nyc.csv.gz"
    command = [sys.executable, "-m", "shunlu", "travel", "evaluate", log, "--out", OUT]
    subprocess.run(command, check=True, stdout=sys.stderr)
    report = json.loads((OUT / "report.json").read_text())
    print("| list | Recall@10 | on first visits, listing unvisited places |\n|---|---|---|")
    for name, estimate in report["overall"].items():
        print(f"| {name} | {cell(estimate)} | {cell(report['on_first_visits'].get(name))} |")
    print("| target | ≥ 0.66 | ≥ 0.06 |")
    print(
        f"\n{report['predicted']:,} visits, of which {report['first_visits']:,} are first visits. "
        f"Gain over the own most visited: {cell(report['gain_over']['own most visited'])}. "
        "The usual list, with its repeats, holds "
        f"{report['first_visit_recall_at_10_without_only_new']:.3f} of the first visits."
    )
