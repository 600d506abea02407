"""The ONNX graph from "features" to "baseline", "uplift" and "redemption", and its parity check."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from shunlu.incentives.uplift.baseline import Baseline
from shunlu.incentives.uplift.calibration import LinearCalibration
from shunlu.incentives.uplift.design import to_float32
from shunlu.incentives.uplift.redemption import RedemptionModel
from shunlu.incentives.uplift.task import ArmModel
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.parity import check_parity, edge_case_rows

LARGEST_AMOUNT = 1e30


@dataclass(frozen=True)
class UpliftComponents:
    baseline: Baseline
    fitted: ArmModel
    calibration: LinearCalibration
    redemption: RedemptionModel | None


def export(parts: UpliftComponents, trial: Trial) -> tuple[bytes, float]:
    """Returns the graph, and its largest difference from the training libraries' predictions."""
    low, high = possible_outcomes(trial)
    graph = GraphBuilder(np.float64)
    values = _to_onnx(graph, parts, low, high)
    inputs = [rows_of("features", TensorProto.FLOAT, len(trial.schema.names))]
    widths = {name: [] if name == "baseline" else [len(trial.treatments)] for name in values}
    outputs = [
        rows_of(to_float32(graph, value, output=name), TensorProto.FLOAT, *widths[name])
        for name, value in values.items()
    ]
    saved = graph.model("uplift", inputs, outputs).SerializeToString()

    # Amounts are compared in a unit of their own size, so that a currency cannot fail the check.
    unit = 10 * float(trial.outcomes.std()) if trial.is_money else 1.0
    rows = np.nan_to_num(edge_case_rows(trial.features, trial.schema.categorical), nan=np.nan)
    expected, probes = {}, []
    for name, answers in _predict(parts, rows, low, high).items():
        divisor = 1.0 if name == "redemption" else unit
        probe = graph.add("Div", name, graph.constant(divisor, np.float32), output=f"{name}/unit")
        expected[probe] = answers / divisor
        probes.append(rows_of(probe, TensorProto.FLOAT, *widths[name]))
    probed = graph.model("uplift", inputs, probes)
    return saved, check_parity(probed, {"features": rows}, expected, "training")


def possible_outcomes(trial: Trial) -> tuple[float, float]:
    if not trial.is_money:
        return 0, 1
    return 0 if trial.outcomes.min() >= 0 else -LARGEST_AMOUNT, LARGEST_AMOUNT


def _to_onnx(
    graph: GraphBuilder, parts: UpliftComponents, low: float, high: float
) -> dict[str, str]:
    def within(values: str, least: str, most: str) -> str:
        return graph.add("Min", graph.add("Max", values, least), most)

    limits = graph.constant(low), graph.constant(high)
    scores = parts.fitted.to_onnx(graph, "features")
    sloped = graph.add("MatMul", scores, graph.constant(parts.calibration.slopes))
    uplift = graph.add("Add", sloped, graph.constant(parts.calibration.shifts))
    baseline = within(parts.baseline.to_onnx(graph, "features", uplift), *limits)
    uplift = within(uplift, *(graph.add("Sub", limit, baseline) for limit in limits))
    values = {
        "baseline": graph.add("Squeeze", baseline, graph.constant([1], np.int64)),
        "uplift": uplift,
    }
    if parts.redemption:
        orders = graph.add("Add", baseline, uplift)
        probabilities = parts.redemption.to_onnx(graph, "features", orders)
        values["redemption"] = within(probabilities, graph.constant(0), graph.constant(1))
    return values


def _predict(
    parts: UpliftComponents, features: Matrix, low: float, high: float
) -> dict[str, Floats]:
    uplift = parts.calibration.uplifts(parts.fitted.predict(features))
    baseline = parts.baseline.predict(features, uplift).clip(low, high)[:, None]
    values = {"baseline": baseline, "uplift": uplift.clip(low - baseline, high - baseline)}
    if parts.redemption:
        values["redemption"] = parts.redemption.predict(features, baseline + values["uplift"])
    return values
