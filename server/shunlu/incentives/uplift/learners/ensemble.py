"""The default learner: the T-, S- and R-learners, whose errors partly cancel in an average."""

import numpy as np

from shunlu.incentives.uplift.learners import meta
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.learning.parallel import in_threads

# The T-learner shares nothing between the arms, so on a noisy outcome it is the least accurate.
PRIOR_WEIGHTS = {meta.t_learner: 0.25, meta.s_learner: 0.45, meta.r_learner: 0.3}


def ensemble(task: UpliftTask) -> ArmModel:
    """Predicts each member's uplifts side by side. Calibration weighs them, out of fold."""
    members = in_threads(lambda fit: fit(task), PRIOR_WEIGHTS)
    return ArmModel(
        lambda features: np.hstack([member.predict(features) for member in members]),
        lambda graph, features: meta.joined(graph, [m.to_onnx(graph, features) for m in members]),
    )
