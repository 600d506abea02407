"""The false-positive rate of the experiment report, in simulated A/A tests of 2 and 16 arms.

The arms of an A/A test change nothing, so one simulation serves for every random assignment.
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
from shunlu.experiments.design import Arm, Experiment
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


def reassigned(experiment: Experiment, units: Units) -> Units:
    arms = np.array([experiment.arms.index(experiment.arm_of(id)) for id in units.ids])
    return dataclasses.replace(units, arms=arms, enrolled=np.bincount(arms))


def share(alarms: list[bool]) -> str:
    low, high = binomtest(sum(alarms), len(alarms)).proportion_ci(method="wilson")
    return f"{np.mean(alarms):.1%} ({low:.1%} to {high:.1%})"


def measure(units: Units, experiment: Experiment) -> None:
    arm_count, effects, mismatches = len(experiment.arms), defaultdict(list), []
    for draw in range(DRAWS):
        renamed = replace(experiment, name=f"{experiment.name}-{draw}")
        drawn = reassigned(renamed, units)
        mismatches.append(analysis.sample_ratio_p(renamed, drawn) < 0.05)
        for effect in analysis.findings(drawn, arm_count):
            effects[effect.metric].append(effect)
    print(
        f"By {experiment.unit}, {arm_count} arms: {len(units.ids):,} units, {DRAWS:,} draws, "
        "simulated"
    )
    for metric, found in effects.items():
        plain, cuped = [each.plain for each in found], [each.cuped for each in found]
        variance = np.nanvar([x.value for x in cuped]) / np.nanvar([x.value for x in plain])
        plain_rate, cuped_rate = (
            share(np.reshape([x.is_significant for x in lifts], (DRAWS, -1)).any(axis=1).tolist())
            for lifts in (plain, cuped)
        )
        # A lift without an interval would pass for one that is not significant.
        missing = sum(np.isnan(x.low) for x in cuped)
        print(
            f"  {metric:<20} plain {plain_rate}, CUPED {cuped_rate} with {variance:.0%} of the "
            f"variance; {missing} lifts have no interval"
        )
    print(f"  {'sample ratio':<20} p < 0.05 in {share(mismatches)}")


def main() -> None:
    folder = simulated_logs()
    logs = LogReader(folder, complete=True)
    print("Experiments with any false positive at the 5% level, with 95% confidence intervals")
    for name in DESIGNS:
        experiment = logged_experiment(folder, name)
        units = read_units(logs, experiment)
        measure(units, experiment)
        measure(units, replace(experiment, arms=tuple(Arm(f"a{n}") for n in range(16))))


if __name__ == "__main__":
    main()
