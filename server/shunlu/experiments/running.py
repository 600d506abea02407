"""A server's experiments. They are kept in its store, and copied to its logs for the report."""

from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path

import msgspec
from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound
from shunlu.events.folder import EXPERIMENTS, LogFolder
from shunlu.events.retention import Hold
from shunlu.experiments.design import Experiment
from shunlu.store.change_feed import Follower, until_unchanged
from shunlu.store.records import Record, Store
from shunlu.tables import Column, read_table

_KIND = "experiment"
# Every change writes this record, so that two concurrent changes conflict and one is retried.
_GUARD = Record("mark", "experiments", 0, b"", inf, inf)


class Experiments:
    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._copied: dict[str, Experiment] = {}
        self._by_name: dict[str, Experiment] = {}
        self.catch_up = Follower(store, [_KIND], self._apply).catch_up
        self.catch_up(now_s)

    def all(self) -> list[Experiment]:
        return sorted(self._by_name.copy().values(), key=lambda each: each.started_s)

    def running(self) -> list[Experiment]:
        return [each for each in self.all() if each.stopped_s is None]

    def holds(self, now_s: float) -> list[Hold]:
        """Returns the spans of time whose logs the experiments' reports need."""
        self.catch_up(now_s)
        return [Hold(each.started_s, each.stopped_s) for each in self.all()]

    def start(
        self, new: Experiment, check: Callable[[Sequence[Experiment]], None], now_s: float
    ) -> Experiment:
        """Starting is idempotent. `check` validates all the experiments that would then run."""

        def started() -> Experiment:
            if old := self._by_name.get(new.name):
                if replace(new, started_s=old.started_s, stopped_s=None) == old:
                    return old
                message = (
                    f"{new.name} has been used. Choose a new name, which gives a new assignment."
                )
                raise InvalidInput("BAD_EXPERIMENT", message, "name")
            for other in self.running():
                if other.layer == new.layer:
                    message = f"{other.name} is running in {new.layer}. Stop it, or name another."
                    raise InvalidInput("LAYER_IN_USE", message, "layer")
            check([*self.running(), new])
            return replace(new, started_s=now_s, stopped_s=None)

        return self._commit(started, now_s)

    def ramp(self, name: str, share: float, now_s: float) -> Experiment:
        if not 0 <= share <= 1:
            raise InvalidInput("BAD_VALUE", f"{share:g} is not from 0 to 1.", "share")

        def ramped() -> Experiment:
            if self._named(name).stopped_s is not None:
                raise InvalidInput("BAD_EXPERIMENT", f"{name} has been stopped.", "name")
            return replace(self._named(name), share=share)

        return self._commit(ramped, now_s)

    def stop(self, name: str, now_s: float) -> Experiment:
        def stopped() -> Experiment:
            return replace(self._named(name), stopped_s=self._named(name).stopped_s or now_s)

        # A stop must work on a full disk, since it lets the experiment's logs be deleted.
        return self._commit(stopped, now_s, may_use_reserve=True)

    def copy_to(self, logs: LogFolder) -> None:
        """Writes the experiments that have changed since the last copy."""
        for experiment in self.all():
            if self._copied.get(experiment.name) != experiment:
                columns = {"definition": [msgspec.json.encode(experiment).decode()]}
                logs.write(EXPERIMENTS, f"of-{experiment.name}", columns)
                self._copied[experiment.name] = experiment

    def _named(self, name: str) -> Experiment:
        if name not in self._by_name:
            raise NotFound("NOT_FOUND", f"no experiment is called {name[:64]!r}.", "name")
        return self._by_name[name]

    def _apply(self, record: Record, now_s: float) -> None:
        self._by_name[record.id] = msgspec.json.decode(record.payload or b"", type=Experiment)

    def _commit(
        self, changed: Callable[[], Experiment], now_s: float, *, may_use_reserve: bool = False
    ) -> Experiment:
        def attempt() -> Experiment | None:
            guard = self._store.read(_GUARD.kind, [_GUARD.id], now_s).get(_GUARD.id)
            self.catch_up(now_s)
            new = changed()
            # The stored format is JSON, so Collection, which writes MessagePack, cannot serve.
            records = [_GUARD, Record(_KIND, new.name, 0, msgspec.json.encode(new), inf, inf)]
            read = {(_GUARD.kind, _GUARD.id): guard.sequence if guard else 0}
            conflict = self._store.commit(read, records, now_s, may_use_reserve=may_use_reserve)
            return None if conflict else new

        committed = until_unchanged(attempt)
        self.catch_up(now_s)
        return committed


def logged_experiment(logs: Path, name: str) -> Experiment:
    files = {
        file.stem.removeprefix("of-"): file for file in (logs / EXPERIMENTS).glob("of-*.parquet")
    }
    if name not in files:
        known = f" It has {', '.join(sorted(files))}." if files else ""
        raise NotFound("NOT_FOUND", f"{logs} has no experiment called {name!r}.{known}")
    table = read_table(files[name], [Column("definition", "text")], timezone="UTC")
    return msgspec.json.decode(table.texts("definition")[0], type=Experiment)
