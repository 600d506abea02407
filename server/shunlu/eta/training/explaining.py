"""Feature importance and the explainer, both of the total that the exported graph gives."""

from dataclasses import replace

import numpy as np

from shunlu.eta.training.boosted import unordered_columns
from shunlu.eta.training.comparison import served_s
from shunlu.eta.training.ensemble import Floats
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.rows import EtaRows
from shunlu.learning.explaining import surrogate_explainer
from shunlu.learning.importance import Importance, permutation_importance
from shunlu.models.repository import Arrays
from shunlu.models.runtime import Session

_IMPORTANCE_ROWS, _SURROGATE_ORDERS = 1000, 4000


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
        shares = permutation_importance(
            lambda features: self.totals_s(replace(rows, features=features)),
            rows.features,
            rows.names,
        )
        return {name: share for name, share in shares.items() if name in used}

    def explainer(self, examples: EtaExamples, used: list[str], seed: int) -> Arrays:
        """The total is a bounded blend of several learners, so surrogate trees explain it."""
        rows = examples.augmented(
            slice(None, None, 1 + len(examples.rows) // _SURROGATE_ORDERS), seed
        )
        rows = rows.without(["real_time"], np.random.default_rng(seed).random(len(rows)) < 0.5)
        features = rows.only_values_of(used).features
        return surrogate_explainer(
            features, self.totals_s(rows), unordered_columns(rows), "identity"
        )
