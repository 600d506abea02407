"""A simulated experiment of each ranker against the rule, on the synthetic city.

The rankers learn from earlier days under the rule. The same drivers are then hashed into eight
arms, which compete for the same orders. Run as `python -m benchmarks.ranking.ranker_lifts`.
"""

import json
import tempfile
from contextlib import redirect_stdout
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

from shunlu.api.dictionaries import build_habits, build_recall
from shunlu.cli import rank, roads, simulate
from shunlu.events.logs import LogReader
from shunlu.experiments.analysis import findings, interval_note, sample_ratio_p
from shunlu.experiments.running import logged_experiment
from shunlu.experiments.units import read_units
from shunlu.matching.training.rankers import RANKERS
from shunlu.simulator.city import write_city

ORDERS_A_DAY, DRIVERS = 10_000, 6000
TRAINING_DAYS, DAYS_BEFORE, DAYS_DURING = 5, 4, 10
FIRST_DAY = datetime.fromisoformat("2024-01-01")
ARMS = {"rule": "rule"} | {name: f"one_off/{n}" for n, name in enumerate(RANKERS, 1)}


def play(home: Path) -> Path:
    city, earlier, later, models = (home / n for n in ("roads", "earlier", "later", "models"))
    write_city(home / "city.osm")
    roads.build(home / "city.osm", city)
    simulate.simulate(city, earlier, TRAINING_DAYS, None, ORDERS_A_DAY, DRIVERS, start=FIRST_DAY)
    build_habits(earlier, models=models, promote=True)
    build_recall(earlier, models=models, promote=True)
    for name in RANKERS:
        rank.train(earlier, models, name)
    design = home / "rankers.toml"
    design.write_text(
        'name = "rankers"\n'
        + "".join(
            f"[[arms]]\nname = {json.dumps(arm)}\nsettings.ranker = {json.dumps(reference)}\n"
            for arm, reference in ARMS.items()
        )
    )
    simulate.simulate(
        city,
        later,
        DAYS_BEFORE + DAYS_DURING,
        orders=ORDERS_A_DAY,
        drivers=DRIVERS,
        experiment=[design],
        before=DAYS_BEFORE,
        start=FIRST_DAY + timedelta(TRAINING_DAYS),
        models=models,
    )
    return later


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        with redirect_stdout(StringIO()):
            logs = play(Path(home))
        experiment = logged_experiment(logs, "rankers")
        served = "SELECT list(DISTINCT ranker) FROM responses WHERE arms != '' GROUP BY arms"
        rankers = LogReader(logs).one(f"SELECT flatten(list(each)) FROM ({served}) AS arms(each)")
        assert sorted(rankers) == sorted(ARMS.values()), "an arm fell back to the rule"
        units = read_units(LogReader(logs), experiment)
    print(
        f"Simulated: {len(units.ids):,} drivers, {units.during['posted'].sum():,.0f} trips in "
        f"{DAYS_DURING} days; sample ratio p = {sample_ratio_p(experiment, units):.2f}. "
        f"Lifts are with CUPED. {interval_note(len(ARMS))}"
    )
    for found in findings(units, len(ARMS)):
        if found.arm == 1:
            print(f"{found.metric}: {found.control_rate:.1%} under the rule")
        lift = found.cuped
        print(
            f"  {list(ARMS)[found.arm]:12}{found.rate:6.1%}"
            f"{lift.value:+8.1%} ({lift.low:+.1%} to {lift.high:+.1%})"
        )


if __name__ == "__main__":
    main()
