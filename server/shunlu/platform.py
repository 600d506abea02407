"""What all domains share, and what a server asks of each domain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shunlu.experiments.design import Experiment
from shunlu.experiments.running import Experiments
from shunlu.models.live import ModelSnapshot
from shunlu.roads.network import Roads
from shunlu.store.records import Record, Store


class Domain:
    """A domain's serving state. A subclass overrides the steps that it needs."""

    def catch_up(self, now_s: float) -> None:
        """Applies the writes of other processes to the state in memory."""

    def maintain(self, now_s: float) -> None:
        """Does the domain's background work, about once a second."""

    def warm_up(self, now_s: float) -> None:
        """Compiles and loads what the first call would otherwise wait for."""

    def flush(self, now_s: float) -> None:
        """Stores what is only in memory, before the process stops."""

    def on_purged(self, records: Sequence[Record], now_s: float) -> None:
        """Receives the expired records, of every kind, that the store has just deleted."""

    def pinned_models(self, experiments: Sequence[Experiment]) -> list[str]:
        """Names the models that the domain's settings and these experiments refer to."""
        return []


@dataclass(frozen=True)
class Platform:
    """Models and roads are functions, because both are replaced while the server runs."""

    store: Store
    experiments: Experiments
    models: Callable[[], ModelSnapshot]
    roads: Callable[[], Roads | None]

    def purge(self, domains: Sequence[Domain], now_s: float) -> None:
        """Deletes the store's expired records, and tells the domains which they were."""
        while purged := self.store.purge(now_s):
            for domain in domains:
                domain.on_purged(purged, now_s)
