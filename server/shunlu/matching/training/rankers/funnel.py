"""Trains ESMM as a ranker. Each grade is a step, and the score is the probability of the last.

In matching's logs, the steps are clicked, accepted and completed.
"""

from dataclasses import replace

import numpy as np

from shunlu.learning.deep.tabular import tabular_net
from shunlu.learning.encoder import fit_encoder
from shunlu.learning.examples import Examples
from shunlu.learning.funnel import Funnel
from shunlu.learning.funnel.network import FunnelRows, fit_funnel
from shunlu.learning.model import TabularModel
from shunlu.matching.training.rankers.neural import ScoreHead
from shunlu.matching.training.rankers.position_bias import (
    PositionBias,
    RankingTask,
    estimate_position_bias,
)


def train(task: RankingTask) -> TabularModel:
    examples = task.train
    # A step that the log does not record has no grade of its own, and so drops out.
    grades = np.unique(examples.grades)[1:].tolist() or [1]
    biases = [_bias_of_step(examples, grade, task.seed) for grade in grades]
    encoder = fit_encoder(examples.features, examples.categorical_columns)
    train, validation = (
        FunnelRows(
            *encoder.encode(part.features),
            part.grades[:, None] >= grades,
            np.column_stack([bias.offsets(part) for bias in biases]).astype(np.float32),
        )
        for part in (examples, task.validation)
    )
    fitted = fit_funnel(Funnel(tuple(map(str, grades))), encoder, train, validation, task.seed)
    return tabular_net(
        encoder,
        ScoreHead(fitted.network, lambda probabilities: probabilities[:, -1]),
        examples.features,
        "score",
        {
            "step_grades": grades,
            "scored_grade": grades[-1],
            "step_log_odds_by_position": [bias.by_position() for bias in biases],
            "epochs": round(fitted.epochs, 2),
            "tuning_loss": fitted.validation_loss,
        },
    )


def _bias_of_step(examples: Examples, grade: int, seed: int) -> PositionBias:
    """Estimates a step's position bias among the rows that reached the step before it."""
    before = examples.grades[examples.grades < grade].max(initial=0)
    reached = examples[examples.grades >= before]
    took = replace(reached, labels=reached.grades >= grade)
    return estimate_position_bias(took, seed) or PositionBias()
