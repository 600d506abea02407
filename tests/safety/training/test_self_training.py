from functools import partial

import numpy as np
import pytest

from shunlu.safety.training.self_training import confident_positives, self_train_trees
from shunlu.safety.training.trees import fit_trees
from tests.safety.test_classifier import cases


def test_self_training_adds_only_confident_positives_and_not_too_many():
    probabilities = np.array([0.95, 0.2, 0.99, 0.89, 0.91])
    assert confident_positives(probabilities, 10).tolist() == [2, 0, 4]
    # At half weight, two pseudo-labels match the one label.
    assert confident_positives(probabilities, 1).tolist() == [2, 0]


def test_pseudo_labels_leave_the_probabilities_calibrated():
    fit = partial(fit_trees, categorical=[1])
    fitted, added = self_train_trees(fit, cases(1000, 0)[0], cases(3000, 3)[0].features)
    examples, truth = cases(3000, 4)
    assert added > 50
    assert fitted.probabilities(examples.features).mean() == pytest.approx(truth.mean(), abs=0.02)
