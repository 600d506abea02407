"""How often the report finds a difference between two equal arms. Simulated.

The arms of an A/A test change nothing, so one simulation serves for every draw of them.
"""

import dataclasses
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.stats import binomtest

from benchmarks.workload import CACHE
from shunlu.events.logs import LogReader
from shunlu.experiments import analysis
from shunlu.experiments.design import Experiment
from shunlu.experiments.running import logged_experiment
from shunlu.experiments.units import Units, read_units
from shunlu.roads.build import build_roads
from shunlu.simulator.city import write_city

DRAWS = 1000
DAYS, DAYS_BEFORE = 14, 7
DESIGNS = {"user": "", "switchback": "area_resolution = 6"}


def simulated_logs() -> Path:
    logs = CACHE / "false-alarms"
    if not logs.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            home = Path(scratch)
            write_city(home / "city.osm")
            build_roads(home / "city.osm", home / "roads")
            flags = f"--roads roads --out logs --days {DAYS} --before {DAYS_BEFORE}".split()
            for unit, more in DESIGNS.items():
                (home / f"{unit}.toml").write_text(
                    f'name = "{unit}"\nlayer = "{unit}"\nunit = "{unit}"\n{more}\n'
                    'arms = [{name = "a"}, {name = "also-a"}]\n'
                )
                flags += ["--experiment", f"{unit}.toml"]
            subprocess.run(
                [sys.executable, "-m", "shunlu", "simulate", *flags], cwd=home, check=True
            )
            (home / "logs").rename(logs)
    return logs


def redrawn(experiment: Experiment, units: Units) -> Units:
    arms = np.array([experiment.arms.index(experiment.arm_of(id)) for id in units.ids])
    return dataclasses.replace(units, arms=arms, enrolled=np.bincount(arms))


def share(alarms: list[bool]) -> str:
    low, high = binomtest(sum(alarms), len(alarms)).proportion_ci(method="wilson")
    return f"{np.mean(alarms):.1%} ({low:.1%} to {high:.1%})"


def measure(logs: LogReader, experiment: Experiment) -> None:
    units = read_units(logs, experiment)
    found, uneven = defaultdict(list), []
    for draw in range(DRAWS):
        renamed = replace(experiment, name=f"{experiment.name}-{draw}")
        drawn = redrawn(renamed, units)
        uneven.append(analysis.sample_ratio_p(renamed, drawn) < 0.05)
        for finding in analysis.findings(drawn, len(experiment.arms)):
            # A draw without an interval would pass for one without an alarm.
            assert not np.isnan(finding.cuped.low)
            found[finding.metric].append((finding.plain, finding.cuped))
    print(f"By {experiment.unit}: {len(units.ids):,} units, {DRAWS:,} draws, simulated")
    for metric, pairs in found.items():
        plain, cuped = zip(*pairs, strict=True)
        kept = np.var([each.value for each in cuped]) / np.var([each.value for each in plain])
        print(
            f"  {metric:<20} plain {share([each.is_clear for each in plain])}, "
            f"CUPED {share([each.is_clear for each in cuped])} with {kept:.0%} of the variance"
        )
    print(f"  {'sample ratio':<20} p < 0.05 in {share(uneven)}")


def main() -> None:
    folder = simulated_logs()
    logs = LogReader(folder, complete=True)
    print("False alarms at the 5% level, with 95% intervals")
    for name in DESIGNS:
        measure(logs, logged_experiment(folder, name))


if __name__ == "__main__":
    main()
