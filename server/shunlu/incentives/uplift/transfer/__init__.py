"""Transfer learners, which pre-train on a large biased log and fine-tune on a small trial."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.baseline import Baseline
from shunlu.incentives.uplift.calibration import LinearCalibration
from shunlu.incentives.uplift.export import UpliftComponents
from shunlu.incentives.uplift.levels import doses_of
from shunlu.incentives.uplift.redemption import fit_redemption
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.transfer.linear import FineTune, linear
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.selection import Learner, select

DEFAULT = "transfer-linear"


def _one_tree_model(log: Trial, seed: int) -> FineTune:
    from shunlu.incentives.uplift.transfer import neural

    return neural.one_tree_model(log, seed)


def _two_tree_models(log: Trial, seed: int) -> FineTune:
    from shunlu.incentives.uplift.transfer import neural

    return neural.two_tree_models(log, seed)


# The simplest comes first: the earliest within one standard error of the best is chosen.
LEARNERS: dict[str, Learner[Callable[[Trial, int], FineTune]]] = {
    DEFAULT: Learner(linear),
    "transfer-one-tree": Learner(_one_tree_model, needs_torch=True, is_default=False),
    "transfer": Learner(_two_tree_models, needs_torch=True, is_default=False),
}


def candidates(asked: Sequence[str]) -> list[str]:
    """Returns the learners asked for, or else the default, in the order of LEARNERS."""
    return sorted(select(LEARNERS, asked, _unknown), key=list(LEARNERS).index)


def _unknown(name: str) -> InvalidInput:
    message = f"With --observational, choose from {', '.join(LEARNERS)}, not '{name}'."
    return InvalidInput("UNKNOWN_LEARNER", message)


def uplifts_of(model: ArmModel, features: Matrix) -> Floats:
    """Returns what each level adds to the probability of an order under control."""
    by_level = model.predict(features)
    return np.asarray(by_level[:, 1:] - by_level[:, :1])


def uplift_learner(fine_tune: FineTune) -> Callable[[UpliftTask], ArmModel]:
    """Wraps a pre-trained learner so that it is cross-validated like an ordinary one."""
    return lambda task: _baseline_and_uplifts(fine_tune(task.trial), task.trial)[1]


def parts_of(probabilities: ArmModel, trial: Trial, seed: int) -> UpliftComponents:
    control, uplifts = _baseline_and_uplifts(probabilities, trial)
    count = len(trial.treatments)
    baseline, identity = Baseline(control, np.zeros(count)), LinearCalibration.identity(count)
    return UpliftComponents(baseline, uplifts, identity, fit_redemption(trial, seed))


def _baseline_and_uplifts(probabilities: ArmModel, trial: Trial) -> tuple[ArmModel, ArmModel]:
    doses, count = doses_of(trial.arm_names), len(trial.treatments)
    exported: dict[int, str] = {}  # By graph, so that baseline and uplift share one network.

    def to_onnx(columns: Floats, graph: GraphBuilder, features: str) -> str:
        if id(graph) not in exported:
            exported[id(graph)] = _monotone(graph, probabilities.to_onnx(graph, features), doses)
        return graph.add("MatMul", exported[id(graph)], graph.constant(columns))

    control, treatments = np.hsplit(np.eye(1 + count), [1])
    baseline = ArmModel(lambda rows: probabilities.predict(rows)[:, 0], partial(to_onnx, control))
    predict, export = partial(uplifts_of, probabilities), partial(to_onnx, treatments - control)
    return baseline, ArmModel(predict, export, probabilities.parameters)


def _monotone(graph: GraphBuilder, probabilities: str, doses: Floats) -> str:
    """Takes the running maximum over the levels, since rounding can undo a very small rise."""
    is_below = (doses[None, :] <= doses[:, None]).all(axis=2)
    rows = graph.add("Unsqueeze", probabilities, graph.constant([1], np.int64))
    below = graph.add("Mul", rows, graph.constant(is_below))
    return graph.add("ReduceMax", below, graph.constant([2], np.int64), keepdims=0)
