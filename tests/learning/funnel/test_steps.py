import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.learning.funnel import MATCHING, SHOPPING


def labelled(funnel, *impressions):
    """Each impression is the first letters of its actions."""
    return funnel.label({s: np.array([s[0] in i for i in impressions]) for s in funnel.steps})


@pytest.mark.parametrize(
    ("steps", "name", "edges"),
    [
        ({"buy"}, "one step", 1),
        ({"click", "deciding"}, "ESMM", 2),
        ({"buy", "click"}, "ESMM", 2),
        ({"click", "deciding", "buy"}, "ESM²", 4),
        ({"click", "micro", "buy"}, "ESM²", 4),
        ({"click", "micro", "deciding", "buy"}, "HM³", 6),
    ],
)
def test_the_steps_of_a_log_choose_the_model(steps, name, edges):
    funnel = SHOPPING.keeping(steps)
    assert (funnel.name, len(funnel.edges)) == (name, edges)


def test_a_funnel_needs_a_step():
    with pytest.raises(InvalidInput, match="one or more steps"):
        SHOPPING.keeping({"search"})


def test_a_later_step_implies_a_click_and_no_optional_step():
    labels = labelled(SHOPPING, "", "cb", "b", "d")
    assert labels.values.tolist() == [[0, 0, 0, 0], [1, 0, 0, 1], [1, 0, 0, 1], [1, 0, 1, 0]]
    assert labels.implied == {"click": 2}


def test_a_completed_ride_was_clicked_and_accepted():
    happened = {"clicked": [0, 0], "accepted": [0, 1], "completed": [1, 0]}
    labels = MATCHING.label({step: np.array(each, bool) for step, each in happened.items()})
    assert labels.values.tolist() == [[1, 1, 1], [1, 1, 0]]
    assert labels.implied == {"clicked": 2, "accepted": 1}


def test_an_edge_has_the_rate_of_those_who_reached_it():
    funnel = SHOPPING.keeping({"click", "deciding", "buy"})
    labels = labelled(funnel, "", "", "", "c", "c", "c", "cd", "cdb")
    # 5 of 8 click, 2 of those decide, 1 of those buys, and none of the other 3.
    assert funnel.edge_rates(labels.values) == pytest.approx([6 / 10, 3 / 7, 2 / 4, 1 / 5])
