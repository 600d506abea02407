from collections import Counter as Tally
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from shunlu.app import App

_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 7.5e-4, 1e-3, 1.5e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self, app: App) -> None:
        book = app.book
        self.registry = registry = CollectorRegistry()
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
        self.untied_events = counter("untied_events", "Shown events whose response was forgotten.")
        self.failed_chores = counter("failed_upkeep", "Failures to expire items or write logs.")
        self.call_s = cache(histogram("call_seconds", "Time inside the server.", "method").labels)
        self.stage_s = cache(
            histogram("stage_seconds", "Time in a stage.", "method", "stage").labels
        )

        failures = Gauge("shunlu_model_failures", "Versions that do not load.", registry=registry)
        failures.set_function(lambda: len(app.models().failures))
        unlogged = Gauge("shunlu_unlogged_responses", "Since the start.", registry=registry)
        unlogged.set_function(lambda: app.recorder.responses.dropped)
        size = Gauge("shunlu_book_size", "Open items.", ["kind"], registry=registry)
        unplaced = Gauge(
            "shunlu_unplaced", "Stored items off the map.", ["kind"], registry=registry
        )
        for kind in book.view.index.books:
            size.labels(kind).set_function(partial(book.open_count, kind))
            unplaced.labels(kind).set_function(partial(book.unplaced_count, kind))

    def totals(self, name: str, *labels: str) -> dict[str, int]:
        """A counter's sums, by the values of these labels."""
        totals: Tally[str] = Tally()
        for metric in self.registry.restricted_registry([f"shunlu_{name}_total"]).collect():
            for sample in metric.samples:
                totals[" ".join(sample.labels[label] for label in labels)] += int(sample.value)
        return totals
