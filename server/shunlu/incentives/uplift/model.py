"""What the uplift and transfer learners return."""

from collections.abc import Callable

from shunlu.incentives.uplift.trial import Matrix, Trial
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.model import FittedModel

ArmModel = FittedModel[Matrix, Callable[[GraphBuilder, str], str]]
"""It predicts a column for each arm: uplifts, or for transfer learners the probability of an order.

Its export adds nodes to a shared graph, from the named float32 features to float64 predictions.
"""

FineTune = Callable[[Trial], ArmModel]
"""A transfer learner that has finished its work on the log alone, so that folds share that work."""
