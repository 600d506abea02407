"""Defines the Prometheus metrics that all services share."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector

# This variable turns on prometheus_client's multiprocess mode, whose files outlive a worker.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 7.5e-4, 1e-3, 1.5e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.all_workers = CollectorRegistry()
        """This registry covers all workers together."""
        if SHARED_FOLDER in os.environ:
            self.all_workers.register(_AllWorkersCollector(registry))
        else:
            self.all_workers = registry
            ProcessCollector(registry=registry)

        counter = partial(Counter, namespace="shunlu", registry=registry)
        histogram = partial(Histogram, namespace="shunlu", registry=registry, buckets=_BUCKETS_S)
        calls = counter("calls", "Finished calls.", ["method", "code"])
        rejections = counter("rejections", "Refused calls and items.", ["method", "reason"])
        fallbacks = counter("fallbacks", "Answers from a fallback.", ["method", "reason"])
        estimates = counter("estimated_answers", "Answers estimated without a map.", ["method"])
        call_s = histogram("call_seconds", "Time inside the server.", ["method"])
        stage_s = histogram("stage_seconds", "Time in a stage.", ["method", "stage"])
        self.failed_tasks = counter("failed_upkeep", "Background tasks that failed.")

        # The series are cached, since looking one up costs more than adding to it.
        self.calls, self.rejections = cache(calls.labels), cache(rejections.labels)
        self.fallbacks, self.estimates = cache(fallbacks.labels), cache(estimates.labels)
        self.call_s, self.stage_s = cache(call_s.labels), cache(stage_s.labels)

        gauge = partial(Gauge, registry=registry, multiprocess_mode="livesum")
        self.store_lost = gauge("shunlu_store_lost", "Workers that cannot use the store.")
        self.store_full = gauge("shunlu_store_full", "1 while full.", multiprocess_mode="livemax")
        gauge("shunlu_workers", "Processes that serve.").set(1)

    def totals(self, name: str, *labels: str) -> dict[str, int]:
        """Sums a counter by the values of these labels. Zeros are left out."""
        totals: dict[str, int] = defaultdict(int)
        total = f"shunlu_{name}_total"
        is_alone = self.all_workers is self.registry
        source = self.registry.restricted_registry([total]) if is_alone else self.all_workers
        for sample in (sample for metric in source.collect() for sample in metric.samples):
            if sample.name == total and sample.value:
                totals[" ".join(sample.labels[label] for label in labels)] += int(sample.value)
        return totals


class _AllWorkersCollector:
    """Sums the workers' metrics. A gauge with no multiprocess mode is taken from this worker."""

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
