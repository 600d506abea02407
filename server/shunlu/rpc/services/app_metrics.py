"""The metrics of the order book, the models and the logs."""

from functools import partial

from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.rpc.runtime.metrics import Metrics


class AppMetrics:
    def __init__(self, app: App, metrics: Metrics) -> None:
        book, registry = app.book, metrics.registry
        self._recorder = app.recorder
        counter = partial(Counter, registry=registry)
        self._of_logs = (
            counter("shunlu_untied_events", "Events whose response no process remembers."),
            counter("shunlu_unlogged_events", "Events for which the logs had no room."),
            counter("shunlu_evicted_log_bytes", "Logs that were deleted to keep room on the disk."),
        )
        self._gathered = 0, 0, 0
        failures = Gauge("shunlu_model_failures", "Versions that do not load.", registry=registry)
        failures.set_function(lambda: len(app.models().failures))
        self._unlogged = Gauge(
            "shunlu_unlogged_responses",
            "Since the start.",
            registry=registry,
            multiprocess_mode="sum",
        )
        size = Gauge("shunlu_book_size", "Open items.", ["kind"], registry=registry)
        unplaced = Gauge(
            "shunlu_unplaced", "Stored items off the map.", ["kind"], registry=registry
        )
        for kind in book.view.index.books:
            size.labels(kind).set_function(partial(book.open_count, kind))
            unplaced.labels(kind).set_function(partial(book.off_map_count, kind))

    def gather(self, now_s: float) -> None:
        recorder = self._recorder
        self._unlogged.set(recorder.responses.dropped)
        counts = recorder.untied.count, recorder.journal.dropped, recorder.retention.evicted_bytes
        for counter, count, before in zip(self._of_logs, counts, self._gathered, strict=True):
            counter.inc(count - before)
        self._gathered = counts
