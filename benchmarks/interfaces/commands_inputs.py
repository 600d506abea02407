"""The commands' inputs at one scale. Each is made when it is first needed, and then kept."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from time import perf_counter

import duckdb
import lightgbm
import numpy as np

from benchmarks.incentives.allocation import write_options
from benchmarks.interfaces.commands_list import COMMANDS, PREPARATIONS, Command
from benchmarks.workload import CACHE, NYC_TRIPS, free_flow_roads
from shunlu.app import App, AppSettings
from shunlu.events.folder import LogFolder
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import Experiments
from shunlu.matching.items import Order, Trip
from shunlu.roads.network import Roads
from shunlu.simulator.customers import draw_customers, run_trial
from shunlu.simulator.demand import Districts, draw_orders, draw_trips, write_demand
from shunlu.simulator.funnel import simulate_funnel
from shunlu.simulator.trace_files import write_rides
from shunlu.simulator.traces import simulate_rides
from shunlu.simulator.travel import TravelShop
from shunlu.store.sqlite import SqliteStore
from shunlu.tables import write_table
from shunlu.units import DAY_S

FOLDER = (CACHE / "commands").absolute()
_START_S = 1_704_096_000
# In 2099, so that the stored orders do not expire while they are cached.
_FUTURE_S = 4_070_926_800
_USERS = 50_000
_EXPERIMENT = """name = "trial"
unit = "user"
arms = [{ name = "control" }, { name = "candidate" }]
"""


class Inputs:
    def __init__(self, data: Path, scale: int) -> None:
        self.data = data.absolute()
        self.scale = scale
        self._folder = FOLDER / str(scale)
        self._folder.mkdir(parents=True, exist_ok=True)

    def path(self, name: str) -> Path:
        """Returns an input, or a file within one, such as `town/deliveries.csv`."""
        whole = name.partition("/")[0]
        if not (self._folder / whole).exists():
            # Staged, so that a run that is cut short leaves nothing that looks complete.
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                if whole in _WRITERS:
                    _WRITERS[whole](self, Path(scratch, whole))
                    Path(scratch, whole).rename(self._folder / whole)
                else:
                    (maker,) = (c for c in (*COMMANDS, *PREPARATIONS) if c.makes == whole)
                    self.run(maker, Path(scratch))
        return self._folder / name

    def run(self, command: Command, scratch: Path) -> float:
        """Returns the seconds that the command took, without those spent on making its inputs."""
        words = [self._argument(word, command) for word in command.arguments.split()]
        line = [sys.executable, "-m", "shunlu", *command.name.split(), *words]
        started_s = perf_counter()
        ran = subprocess.run(line, cwd=scratch, capture_output=True, text=True, check=False)
        seconds = perf_counter() - started_s
        assert ran.returncode == 0, f"{command.name} failed: {ran.stderr}"
        if command.makes and not (self._folder / command.makes).exists():
            next(scratch.glob("out*")).rename(self._folder / command.makes)
        return seconds

    def size(self, command: Command) -> int:
        if isinstance(command.size, int):
            return command.size * self.scale
        path = self.path(command.size)
        if command.size == "roads":
            return int(Roads.load(path).map.drivable().sum())
        files = path / "*.parquet" if path.is_dir() else path
        return int(duckdb.sql(f"SELECT count(*) FROM '{files}'").fetchall()[0][0])

    def manhattan(self) -> Roads:
        return Roads.load(self.path("manhattan"))

    def _argument(self, word: str, command: Command) -> str:
        if word == "{size}":
            return str(self.size(command))
        return str(self.path(word[1:])) if word.startswith("@") else word


def _map(inputs: Inputs, path: Path) -> None:
    city = "manhattan" if inputs.scale == 1 else "porto"
    shutil.copyfile(inputs.data / "maps" / f"{city}.osm.pbf", path)


def _pairs(inputs: Inputs, path: Path) -> None:
    rides = duckdb.read_csv(str(inputs.data / NYC_TRIPS))
    rides.limit(2400 * inputs.scale).write_csv(str(path))


def _demand(inputs: Inputs) -> tuple[list[Order], list[Trip]]:
    districts, random = Districts(inputs.manhattan(), seed=0), np.random.default_rng(0)
    orders = draw_orders(districts, 5000 * inputs.scale, _FUTURE_S, random)
    return orders, draw_trips(districts, len(orders) // 20, _FUTURE_S, random)


def _state(inputs: Inputs, path: Path) -> None:
    now_s = _FUTURE_S - DAY_S
    settings = AppSettings(roads=inputs.path("manhattan"), state=path)
    with closing(App(settings, now_s)) as app:
        app.book.upsert("order", _demand(inputs)[0], now_s)


def _shown(inputs: Inputs, path: Path) -> None:
    shown = simulate_funnel(20_000 * inputs.scale).columns
    names = {"request_id": "page_id", "time": "time", "driver_id": "user_id", "accepted": "click"}
    columns = {ours: shown[theirs] for ours, theirs in names.items()}
    write_table(path, columns | {"order_id": shown["item_id"], "detour_s": shown["price"]})


def _trial(count: int) -> Callable[[Inputs, Path], None]:
    def write(inputs: Inputs, path: Path) -> None:
        random = np.random.default_rng(count)
        write_table(path, run_trial(draw_customers(count * inputs.scale, random), random))

    return write


def _purchases(inputs: Inputs, path: Path) -> None:
    random, users = np.random.default_rng(0), _USERS * inputs.scale
    times_s = _START_S + random.integers(0, 60 * DAY_S, 2 * users)
    columns = {
        "user_id": random.choice(draw_customers(users, random).columns["user_id"], 2 * users),
        "order_time": times_s.astype("datetime64[s]"),
        "margin": random.lognormal(1, 0.5, 2 * users).round(2),
    }
    write_table(path, columns)


def _rides(inputs: Inputs, path: Path) -> None:
    rides = list(simulate_rides(inputs.manhattan(), 150 * inputs.scale, _START_S))
    write_rides(path, rides, reviewed=len(rides))


def _tickets(inputs: Inputs, path: Path) -> None:
    count = 20_000 * inputs.scale
    outcomes = np.random.default_rng(0).choice(["complaint", "deviation"], count)
    write_table(path, {"trip_id": np.arange(count), "outcome": outcomes})


def _booster(inputs: Inputs, path: Path) -> None:
    random = np.random.default_rng(0)
    rows = random.uniform(0, (600, 1), (20_000, 2))
    is_accepted = random.random(len(rows)) < rows[:, 1] * (1 - rows[:, 0] / 600)
    table = lightgbm.Dataset(rows, is_accepted, feature_name=["detour_s", "overlap"])
    options = {"objective": "binary", "verbose": -1}
    lightgbm.train(options, table, 100 * inputs.scale).save_model(path)


def _travel_logs(_: Inputs, path: Path) -> None:
    with tempfile.TemporaryDirectory() as state, closing(SqliteStore(Path(state))) as store:
        experiments = Experiments(store, _START_S)
        design = Experiment(name="trial", scene="travel", arms=(Arm("old"), Arm("new")))
        experiments.start(design, lambda _: None, _START_S)
        experiments.copy_to(LogFolder(path))


_WRITERS: dict[str, Callable[[Inputs, Path], object]] = {
    "map.osm.pbf": _map,
    "manhattan": lambda at, path: shutil.copytree(free_flow_roads(at.data, "manhattan"), path),
    "pairs.csv": _pairs,
    "demand": lambda at, path: write_demand(path, *_demand(at)),
    "state": _state,
    "experiment.toml": lambda _, path: path.write_text(_EXPERIMENT),
    "shown.csv": _shown,
    "booster.txt": _booster,
    "trial.csv": _trial(8000),
    "users.csv": _trial(_USERS),
    "options.parquet": lambda at, path: write_options(path, 100_000 * at.scale),
    "purchases.csv": _purchases,
    "rides": _rides,
    "tickets.csv": _tickets,
    "items.csv": lambda at, path: write_table(path, TravelShop(2400 * at.scale, 0).items),
    "travel-logs": _travel_logs,
    "impressions.csv": lambda at, path: write_table(
        path, simulate_funnel(10_000 * at.scale).columns
    ),
}
