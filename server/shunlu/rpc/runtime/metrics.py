import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector

# With this set at its import, prometheus_client counts in files there, which outlive a worker.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 7.5e-4, 1e-3, 1.5e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.whole = CollectorRegistry()
        """This registry covers all workers together."""
        if SHARED_FOLDER in os.environ:
            self.whole.register(_OfAllWorkers(registry))
        else:
            self.whole = registry
            ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"shunlu_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(
                f"shunlu_{name}", meaning, labels, registry=registry, buckets=_BUCKETS_S
            )

        # Cached, since looking up a series costs more than adding to it.
        self.calls = cache(counter("calls", "Finished calls.", "method", "code").labels)
        self.rejections = cache(
            counter("rejections", "Refused calls and rejected items.", "method", "reason").labels
        )
        self.fallbacks = cache(
            counter("fallbacks", "Answers from a second-best source.", "method", "reason").labels
        )
        self.estimates = cache(
            counter("estimated_answers", "Answers estimated without a map.", "method").labels
        )
        self.failed_tasks = counter("failed_upkeep", "Failures to expire items or write logs.")
        self.call_s = cache(histogram("call_seconds", "Time inside the server.", "method").labels)
        self.stage_s = cache(
            histogram("stage_seconds", "Time in a stage.", "method", "stage").labels
        )

        self.store_lost = Gauge(
            "shunlu_store_lost",
            "Workers without it.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.store_full = Gauge(
            "shunlu_store_full", "1 without room.", registry=registry, multiprocess_mode="livemax"
        )
        Gauge("shunlu_workers", "Serving.", registry=registry, multiprocess_mode="livesum").set(1)

    def totals(self, name: str, *labels: str) -> dict[str, int]:
        """Sums a counter by the values of these labels. Zeros are left out."""
        totals: dict[str, int] = defaultdict(int)
        for sample in (sample for metric in self.whole.collect() for sample in metric.samples):
            if sample.name == f"shunlu_{name}_total" and sample.value:
                totals[" ".join(sample.labels[label] for label in labels)] += int(sample.value)
        return totals


class _OfAllWorkers:
    """Counts add up. A gauge that does not say how to is of the shared state, so ours will do."""

    def __init__(self, own: CollectorRegistry) -> None:
        self._own = own
        self._files = MultiProcessCollector(None)  # type: ignore[no-untyped-call]

    def collect(self) -> Iterator[Metric]:
        summed = {
            metric.name: metric
            for metric in self._files.collect()  # type: ignore[no-untyped-call]
            if not any("pid" in sample.labels for sample in metric.samples)
        }
        yield from summed.values()
        yield from (metric for metric in self._own.collect() if metric.name not in summed)
