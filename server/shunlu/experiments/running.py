"""A server's experiments. They are kept in its store, and copied to its logs for the report."""

import threading
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path

import msgspec
from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound
from shunlu.events.folder import EXPERIMENTS, LogFolder
from shunlu.experiments.design import Experiment
from shunlu.store.records import Record, Store
from shunlu.tables import Column, read_table

_KIND = "experiment"
_MAX_KEPT = 1_000_000


class Experiments:
    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._copied: dict[str, Experiment] = {}
        stored = (
            msgspec.json.decode(record.payload or b"", type=Experiment)
            for record in store.page(_KIND, "", _MAX_KEPT, now_s)
        )
        self._by_name = {experiment.name: experiment for experiment in stored}

    def all(self) -> list[Experiment]:
        return sorted(self._by_name.copy().values(), key=lambda each: each.started_s)

    def running(self) -> list[Experiment]:
        return [each for each in self.all() if each.stopped_s is None]

    def start(
        self, new: Experiment, check: Callable[[Sequence[Experiment]], None], now_s: float
    ) -> Experiment:
        """`check` sees all that would then run. Repeating a start is harmless."""
        with self._lock:
            if old := self._by_name.get(new.name):
                if replace(new, started_s=old.started_s, stopped_s=None) == old:
                    return old
                message = f"{new.name} has been used. A new name draws the arms afresh."
                raise InvalidInput("BAD_EXPERIMENT", message, "name")
            for other in self.running():
                if other.layer == new.layer:
                    message = f"{other.name} is running in {new.layer}. Stop it, or name another."
                    raise InvalidInput("LAYER_IN_USE", message, "layer")
            check([*self.running(), new])
            return self._keep(replace(new, started_s=now_s, stopped_s=None), now_s)

    def ramp(self, name: str, share: float, now_s: float) -> Experiment:
        if not 0 <= share <= 1:
            raise InvalidInput("BAD_VALUE", f"{share:g} is not from 0 to 1.", "share")
        with self._lock:
            if self._named(name).stopped_s is not None:
                raise InvalidInput("BAD_EXPERIMENT", f"{name} has been stopped.", "name")
            return self._keep(replace(self._named(name), share=share), now_s)

    def stop(self, name: str, now_s: float) -> Experiment:
        with self._lock:
            experiment = self._named(name)
            return self._keep(replace(experiment, stopped_s=experiment.stopped_s or now_s), now_s)

    def copy_to(self, logs: LogFolder) -> None:
        """Those that have changed since the last copy."""
        for experiment in self.all():
            if self._copied.get(experiment.name) != experiment:
                columns = {"definition": [msgspec.json.encode(experiment).decode()]}
                logs.write(EXPERIMENTS, f"of-{experiment.name}", columns)
                self._copied[experiment.name] = experiment

    def _named(self, name: str) -> Experiment:
        if name not in self._by_name:
            raise NotFound("NOT_FOUND", f"no experiment is called {name[:64]!r}.", "name")
        return self._by_name[name]

    def _keep(self, experiment: Experiment, now_s: float) -> Experiment:
        payload = msgspec.json.encode(experiment)
        self._store.write([Record(_KIND, experiment.name, 0, payload, inf, inf)], now_s)
        self._by_name[experiment.name] = experiment
        return experiment


def logged_experiment(logs: Path, name: str) -> Experiment:
    files = {
        file.stem.removeprefix("of-"): file for file in (logs / EXPERIMENTS).glob("of-*.parquet")
    }
    if name not in files:
        known = f" It has {', '.join(sorted(files))}." if files else ""
        raise NotFound("NOT_FOUND", f"{logs} has no experiment called {name!r}.{known}")
    table = read_table(files[name], [Column("definition", "text")], timezone="UTC")
    return msgspec.json.decode(table.texts("definition")[0], type=Experiment)
