"""Exports the metrics of the order book, the models and the logs."""

import math
from functools import partial

from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.models.monitor import Monitored
from shunlu.rpc.runtime.metrics import Metrics

_DRIFT_EVERY_S = 5


class AppMetrics:
    def __init__(self, app: App, metrics: Metrics) -> None:
        book, registry = app.book, metrics.registry
        self._recorder = app.recorder
        counter = partial(Counter, registry=registry)
        self._log_counters = (
            counter("shunlu_untied_events", "Events that could not be joined to their response."),
            counter("shunlu_unlogged_events", "Events for which the logs had no space."),
            counter("shunlu_evicted_log_bytes", "Logs that were deleted to free disk space."),
        )
        self._gathered = 0, 0, 0
        gauge = partial(Gauge, namespace="shunlu", registry=registry)
        failures = gauge("model_failures", "Model versions that do not load.")
        failures.set_function(lambda: len(app.models().failures))
        self._unlogged = gauge("unlogged_responses", "Dropped responses.", multiprocess_mode="sum")
        self._models = app.models
        by_feature = partial(gauge, labelnames=["model", "feature"], multiprocess_mode="livemax")
        self._drift = by_feature("feature_drift", "PSI of recent inputs, against training.")
        self._blank = by_feature("feature_blank_share", "Share of recent inputs that are missing.")
        self._drift_series: set[tuple[str, str]] = set()
        self._drift_s = -math.inf
        size = gauge("book_size", "Open orders and trips.", ["kind"])
        unplaced = gauge("unplaced", "Stored orders and trips that are off the map.", ["kind"])
        for kind in book.view.index.books:
            size.labels(kind).set_function(partial(book.open_count, kind))
            unplaced.labels(kind).set_function(partial(book.off_map_count, kind))

    def gather(self, now_s: float) -> None:
        recorder = self._recorder
        self._unlogged.set(recorder.responses.dropped)
        counts = recorder.unjoined.count, recorder.journal.dropped, recorder.retention.evicted_bytes
        for counter, count, before in zip(self._log_counters, counts, self._gathered, strict=True):
            counter.inc(count - before)
        self._gathered = counts
        if abs(now_s - self._drift_s) >= _DRIFT_EVERY_S:
            self._drift_s = now_s
            self._gather_drift()

    def _gather_drift(self) -> None:
        serving = self._models().serving.values()
        monitors = {each.monitor for each in serving if isinstance(each, Monitored)}
        found = {(m.model, name): each for m in monitors for name, each in m.drift().items()}
        # Workers' shared files cannot drop a series, so that of a replaced model falls to zero.
        for labels in self._drift_series | found.keys():
            stability_index, blank_share = found.get(labels, (0, 0))
            self._blank.labels(*labels).set(blank_share)
            if not math.isnan(stability_index):
                self._drift.labels(*labels).set(stability_index)
        self._drift_series = set(found)
