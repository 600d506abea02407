from dataclasses import replace

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.learning.examples import Examples, Split

SIX = Examples(
    features=np.array([[0], [1], [2], [np.nan], [4], [5]], np.float32),
    names=("kind",),
    categorical=frozenset(["kind"]),
    groups=np.array([9, 9, 2, 7, 7, 4]),
    grades=np.array([0, 2, 1, 3, 0, 0]),
    labels=np.array([0, 1, 0, 1, 0, 0], bool),
    positions=np.array([1, 2, 1, 1, 2, 1]),
)

FIELDS = {"training": "train", "validation": "validation", "test": "test"}


def test_a_mask_takes_whole_rows():
    chosen = SIX[SIX.grades % 3 > 0]
    assert len(chosen) == 2
    assert chosen.features.tolist() == [[1], [2]]
    assert (chosen.groups.tolist(), chosen.positions.tolist()) == ([9, 2], [2, 1])
    assert (chosen.grades.tolist(), chosen.labels.tolist()) == ([2, 1], [True, False])


def test_a_cut_keeps_groups_whole_and_in_order():
    assert [part.groups.tolist() for part in SIX.cut(0.5, 0.25)] == [[9, 9, 2], [7, 7], [4]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ()}, "no features"),
        ({"features": np.zeros((6, 1))}, "float32"),
        ({"labels": np.zeros(5, bool)}, "one grade, label and position"),
        ({"categorical": frozenset(["colour"])}, "colour is categorical"),
        ({"groups": np.array([9, 9, 2, 7, 7, 9])}, "adjacent"),
        ({"grades": SIX.grades - 1}, "from 0 to 30"),
        ({"positions": SIX.positions - 1}, "from 1"),
        ({"features": SIX.features / 2}, "kind needs whole numbers"),
        ({"features": SIX.features - 1}, "kind needs whole numbers"),
    ],
)
def test_malformed_examples_are_refused(change, message):
    with pytest.raises(InvalidInput, match=message):
        replace(SIX, **change)


@pytest.mark.parametrize("part", ["training", "validation", "test"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (SIX.labels, "only one class: all of its 2 rows"),
        (~SIX.labels, "only one class: none of its 4 rows"),
        (SIX.grades > 9, "no rows"),
    ],
)
def test_every_part_needs_both_classes(part, rows, message):
    with pytest.raises(InvalidInput, match=f"The {part} set has {message}"):
        replace(Split(SIX, SIX, SIX), **{FIELDS[part]: SIX[rows]})
