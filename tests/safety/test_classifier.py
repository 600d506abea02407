from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from shunlu.errors import InvalidInput
from shunlu.models.repository import Version
from shunlu.safety.classifier import Classifier
from shunlu.safety.explanations import Wording
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.export import export_classifier
from shunlu.safety.training.trees import LabelledRows, fit_trees

NAMES = ["wait_s", "car", *(f"noise_{i}" for i in range(6))]
WORDING = Wording({"wait_s": "It took {minutes} minutes."}, {"car": ["bus", "taxi", "van"]})


def cases(count, seed):
    """It happens to 95% of the vans that wait over 600 s, and to 5% of all else."""
    random = np.random.default_rng(seed)
    rows = random.uniform(0, 1000, (count, len(NAMES))).astype(np.float32)
    rows[:, 1] = random.integers(3, size=count)
    truth = np.where((rows[:, 0] > 600) & (rows[:, 1] == 2), 0.95, 0.05)
    return LabelledRows(rows, random.random(count) < truth, np.ones(count)), truth


@pytest.fixture(scope="module")
def fitted():
    return fit_trees(cases(2000, 0)[0], [1])


@pytest.fixture(scope="module")
def version(fitted):
    files = export_classifier("x", NAMES, {"late": fitted}, cases(50, 0)[0].features, WORDING, {})
    return Version("x", 1, *files)


def test_served_probabilities_are_near_the_true_ones(version):
    examples, truth = cases(2000, 1)
    probabilities = expit(Classifier(version).raw_scores(examples.features)[:, 0])
    assert np.abs(probabilities - truth).mean() < 0.04


def test_reasons_name_the_causes_and_sum_to_the_raw_score(version):
    model, row = Classifier(version), [900, 2, 1, 2, 3, 4, 5, np.nan]
    reasons = model.reasons(row, "late")
    assert {(r.code, r.sentence) for r in reasons[:2]} == {
        ("WAIT_S", "It took 15 minutes."),
        ("CAR", "The car is van."),
    }
    assert sum(r.contribution for r in reasons) == pytest.approx(
        model.raw_scores([row])[0, 0], abs=1e-5
    )


def test_arrays_of_another_model_are_refused(version):
    arrays = version.arrays | {"late.value": 2 * version.arrays["late.value"]}
    with pytest.raises(InvalidInput, match="different models"):
        Classifier(replace(version, arrays=arrays))


def test_the_rules_find_the_cause_and_count_its_precision(fitted):
    held_out, truth = cases(3000, 2)
    rules = distil(fitted.probabilities, cases(2000, 0)[0].features, held_out, NAMES, WORDING)
    assert "car is van" in rules[0].conditions
    assert any(each.startswith("wait_s is above") for each in rules[0].conditions)
    assert rules[0].low < 0.95 < rules[0].high
    caught = (held_out.happened & (truth > 0.5)).sum() / held_out.happened.sum()
    assert sum(rule.recall for rule in rules) == pytest.approx(caught, abs=0.02)
