"""Feature importance and the explainer, both of the total that the exported graph gives."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shunlu.eta.features import PRICE
from shunlu.eta.predictors import Matrix
from shunlu.eta.training.boosted import unordered_columns
from shunlu.eta.training.comparison import served_s
from shunlu.eta.training.ensemble import Floats
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.rows import EtaRows
from shunlu.learning.explaining import surrogate_explainer
from shunlu.learning.importance import Importance, permutation_importance
from shunlu.models.repository import Arrays
from shunlu.models.runtime import Session

_IMPORTANCE_ROWS, _SURROGATE_ORDERS = 1000, 10_000
# These restate another feature, which gets their share too.
_RESTATED: dict[str, tuple[str, Callable[[Matrix], Matrix]]] = {
    "log_distance": ("distance_m", lambda distance_m: np.log1p(distance_m / 1000)),
    "log_price": (PRICE, np.log1p),
    "hour_of_day": ("hour", np.floor),
    "is_weekend": ("weekday", lambda weekday: weekday // 5),
}


class ServedGraph:
    def __init__(self, onnx: bytes, has_attention: bool, wait_at: int | None) -> None:
        self.onnx = onnx
        self._session = Session("the model", onnx)
        self._inputs = ("features", "couriers") if has_attention else ("features",)
        self._wait_at = wait_at

    def totals_s(self, rows: EtaRows) -> Floats:
        (raw_s,) = self._session.run(["seconds"], {n: getattr(rows, n) for n in self._inputs})
        return served_s(raw_s, self._wait_at, rows.column("usual_wait_s"))[:, -4]

    def importance(self, test: EtaRows, used: list[str]) -> Importance:
        # With so few rows, none is left out, and each keeps its candidate couriers.
        rows = test[:: 1 + len(test) // _IMPORTANCE_ROWS]
        shown = [name for name in used if name not in _RESTATED]

        def totals_s(features: Matrix) -> Floats:
            changed = replace(rows, features=rows.features.copy())
            changed.features[:, np.isin(rows.names, shown)] = features
            for name, (source, restate) in _RESTATED.items():
                if source in rows.names:
                    changed.column(name)[:] = restate(changed.column(source))
            return self.totals_s(changed)

        columns = rows.only(shown)
        return permutation_importance(totals_s, columns.features, columns.names) if shown else {}

    def explainer(self, examples: EtaExamples, used: list[str], seed: int) -> Arrays:
        """The total is a bounded blend of several learners, so surrogate trees explain it."""
        rows = examples.augmented(
            slice(None, None, 1 + len(examples.rows) // _SURROGATE_ORDERS), seed
        )
        rows = rows.without(["real_time"], np.random.default_rng(seed).random(len(rows)) < 0.5)
        features = rows.only_values_of([name for name in used if name not in _RESTATED]).features
        return surrogate_explainer(
            features, self.totals_s(rows), unordered_columns(rows), "identity"
        )
