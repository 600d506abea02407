from dataclasses import replace

import numpy as np
import pytest

from shunlu.experiment_report import ExperimentReport
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.units import Units


def test_arms_of_the_wrong_size_and_a_model_that_fell_back_get_warnings():
    arms = np.repeat([0, 1], [100, 200])
    counts = dict.fromkeys(["posted", "shown", "accepted", "cancelled"], np.full(300, 9.0))
    counts["completed"] = 1.0 + 4 * arms + np.arange(300) % 2
    units = Units([*map(str, range(300))], arms, counts, counts, np.bincount(arms))
    experiment = Experiment(name="x", arms=(Arm("a"), Arm("b", 1, {"ranker": "one_off/2"})))
    report = ExperimentReport(
        experiment, units, [{"rule": 100}, {"one_off/2": 150, "rule": 50}], True
    )
    text = "\n".join(report.lines())
    assert "(simulated)" in text
    assert "the rule stood in for one_off/2 in 50 of 200 responses" in text
    assert "Trust no lift" in text
    assert "raises" not in text


@pytest.mark.parametrize(
    ("rides", "verdict", "intervals"),
    [
        ([2, 4], "Arm b raises the posted-to-completed rate: +80.0% (", "95%"),
        ([4, 2], "Arm b lowers the posted-to-completed rate: -44.4% (", "95%"),
        ([2, 2], "Arm b does not significantly change", "95%"),
        ([2, 1, 4], "The best arm, c, raises", "97.5% confidence intervals: the Bonferroni"),
    ],
)
def test_the_report_opens_with_the_best_arm(tmp_path, rides, verdict, intervals):
    report = report_of(rides)
    report.write(tmp_path / "x.html")
    page = (tmp_path / "x.html").read_text("utf-8")
    assert report.lines()[1].startswith(verdict)
    assert ("Adopt it" in report.lines()[1]) == ("raises" in verdict)
    assert f'<p class="verdict">{verdict}' in page
    assert f"Brackets hold {intervals}" in page


def test_an_arm_that_a_promotion_changed_is_named():
    rankers = [{"one_off/1": 5, "one_off/2": 3}, {"one_off/2": 7, "rule": 1}]
    lines = replace(report_of([2, 2]), rankers=rankers).lines()
    mixed = [line for line in lines if "mixes" in line]
    assert mixed == ["Arm a mixes one_off/1 and one_off/2, since a promotion changed it."]


def report_of(rides, users=100):
    """Each user has the arm's number of rides, or one more, so 2 and 4 give 4.5 / 2.5: +80%."""
    arms = np.repeat(range(len(rides)), users)
    counts = dict.fromkeys(["posted", "shown", "accepted", "cancelled"], np.full(len(arms), 9.0))
    counts["completed"] = np.take(rides, arms) + np.arange(len(arms)) % 2
    no_past = {name: 0 * values for name, values in counts.items()}
    units = Units([*map(str, range(len(arms)))], arms, counts, no_past, np.bincount(arms))
    experiment = Experiment(name="x", arms=tuple(map(Arm, "abc"[: len(rides)])))
    return ExperimentReport(experiment, units, [{}] * len(rides), False)
