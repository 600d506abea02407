"""The ONNX graph of a dose model, and its parity check."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from shunlu.incentives.uplift.design import to_float32
from shunlu.incentives.uplift.dose.fitting import DoseResponse
from shunlu.incentives.uplift.dose.rows import DoseConfig
from shunlu.incentives.uplift.trial import Trial
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.parity import check_parity, edge_case_rows

PROBED_DOSES = 23


def export(
    outcome: DoseResponse, redemption: DoseResponse | None, config: DoseConfig, trial: Trial
) -> tuple[bytes, float]:
    """Returns the graph, and its largest difference from the fitted models' predictions.

    The input `doses` is optional, and by default those of the arms.
    """
    knots = config.outcome.spline.knots
    doses = np.linspace(knots[0], knots[-1], PROBED_DOSES)
    rows = np.nan_to_num(edge_case_rows(trial.features, trial.schema.categorical), nan=np.nan)
    means = outcome.curves(rows).at([config.reference, *doses])
    expected = {"baseline": means[:, 0], "uplift": means[:, 1:] - means[:, :1]}
    # Amounts are compared in a unit of their own size, so that a currency cannot fail the check.
    units = dict.fromkeys(expected, 10 * float(trial.outcomes.std()) if trial.is_money else 1.0)
    if redemption:
        expected["redemption"], units["redemption"] = redemption.curves(rows).at(doses), 1.0

    def model(units: Mapping[str, float]) -> onnx.ModelProto:
        graph = GraphBuilder(np.float64)
        outputs = []
        for name, value in _outputs(graph, outcome, redemption, config.reference).items():
            if units:
                value = graph.add("Div", value, graph.constant(units[name]))
            shape = ["n"] if name == "baseline" else ["n", "arms"]
            to_float32(graph, value, output=name)
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        inputs = [
            rows_of("features", TensorProto.FLOAT, len(trial.schema.names)),
            helper.make_tensor_value_info("doses", TensorProto.DOUBLE, ["arms"]),
        ]
        return graph.model("uplift", inputs, outputs)

    scaled = {name: each / units[name] for name, each in expected.items()}
    error = check_parity(model(units), {"features": rows, "doses": doses}, scaled, "training")
    saved = model({})
    saved.graph.initializer.append(numpy_helper.from_array(np.array(config.doses), "doses"))
    return saved.SerializeToString(), error


def _outputs(
    graph: GraphBuilder, outcome: DoseResponse, redemption: DoseResponse | None, reference: float
) -> dict[str, str]:
    doses = graph.add("Concat", graph.constant([reference]), "doses", axis=0)
    means = _means(graph, outcome, doses)
    zero, one, end = (graph.constant([each], np.int64) for each in (0, 1, 2**31))
    baseline = graph.add("Slice", means, zero, one, one)
    values = {
        "baseline": graph.add("Squeeze", baseline, one),
        "uplift": graph.add("Sub", graph.add("Slice", means, one, end, one), baseline),
    }
    return values | ({"redemption": _means(graph, redemption, "doses")} if redemption else {})


def _means(graph: GraphBuilder, model: DoseResponse, doses: str) -> str:
    """Adds the nodes that compute `model.curves(features).at(doses)`."""
    add, constant, spline = graph.add, graph.constant, model.form.spline
    knots = np.array(spline.knots)[:, None]
    passed = add("Div", add("Sub", doses, constant(knots[:-1])), constant(np.diff(knots, axis=0)))
    ramps = add("Min", add("Max", passed, constant(0)), constant(1))
    of_ramps, of_squares = (constant((each * model.sizes).T) for each in spline.mixing())
    squares = add("Mul", ramps, ramps)
    steps = add("Add", add("MatMul", of_ramps, ramps), add("MatMul", of_squares, squares))
    response = model.response.to_onnx(graph, model.design.to_onnx(graph, "features"), steps)
    base = add("Mul", model.base.margin_to_onnx(graph, "features"), constant(model.base_weight))
    margins = add("Add", base, add("Mul", response, constant(model.unit)))
    if model.form.is_money:
        return margins if model.form.is_signed else add("Max", margins, constant(0))
    return add("Min", add("Max", add("Sigmoid", margins), constant(0)), constant(1))
