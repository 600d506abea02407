"""Detects a feature that gives away the label, such as a fare that only accepted orders have."""

import numpy as np

from shunlu.learning.examples import Examples
from shunlu.learning.promotion import LEAK_AUC
from shunlu.learning.ranking_metrics import weighted_auc

# With fewer rows of either class, an innocent feature could separate them at random.
_MIN_OF_EACH_CLASS = 10


def suspected_leaks(examples: Examples) -> list[str]:
    """Returns a sentence for each feature that alone predicts the label almost perfectly."""
    labels, weights, leaks = examples.labels, np.ones(len(examples)), []
    if min(labels.sum(), (~labels).sum()) < _MIN_OF_EACH_CLASS:
        return []
    for name, values in zip(examples.names, examples.features.T, strict=True):
        # Being blank can give the label away too, so blanks are tried at each end.
        ends = (-np.inf, np.inf) if np.isnan(values).any() else (0,)
        aucs = [
            weighted_auc(np.where(np.isnan(values), end, values), labels)(weights) for end in ends
        ]
        if (auc := max(*aucs, 1 - min(aucs))) >= LEAK_AUC:
            leaks.append(
                f"{name} alone predicts the label with an AUC of {auc:.3f}, which suggests a leak. "
                "Check that its value was known before the outcome."
            )
    return leaks
