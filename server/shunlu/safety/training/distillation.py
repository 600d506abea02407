"""Distils a model into readable rules: the likeliest leaves of one shallow surrogate tree."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from shunlu.learning.boosting import boost
from shunlu.learning.forest import Child, Forest, TreeSplit, read_forest
from shunlu.safety.classifier import DistilledRule
from shunlu.safety.explanations import Wording, plain_number
from shunlu.safety.training.measures import proportion
from shunlu.safety.training.trees import LabelledRows, Matrix

MAX_RULES, MAX_CONDITIONS = 5, 3
# A rule must have at least this many times the base odds.
_MIN_LIFT = 1.5
# A condition must explain this share of the variance of the model's probabilities.
_MIN_GAIN = 0.02
_LISTED_CATEGORIES = 6

Step = tuple[TreeSplit, bool]  # True for the left.


def distil(
    probabilities_of: Callable[[Matrix], NDArray[Any]],
    features: Matrix,
    test: LabelledRows,
    names: Sequence[str],
    wording: Wording,
) -> list[DistilledRule]:
    """Fits disjoint rules to unlabelled `features`, and measures them on `test`."""
    probabilities = probabilities_of(features)
    categorical = [names.index(name) for name in wording.categories]
    tree = boost(
        lightgbm.Dataset(features, probabilities, categorical_feature=categorical),
        1,
        objective="regression",
        learning_rate=1,
        max_depth=MAX_CONDITIONS,
        min_data_in_leaf=max(3, len(features) // 200),
        min_gain_to_split=_MIN_GAIN * len(probabilities) * float(probabilities.var()),
        max_cat_threshold=_LISTED_CATEGORIES,
    )
    forest = read_forest(tree)
    base_rate = float(probabilities.mean())
    min_probability = _MIN_LIFT * base_rate / (1 - base_rate + _MIN_LIFT * base_rate)
    reached = np.ravel(tree.predict(test.features, pred_leaf=True)) if len(test) else np.empty(0)
    has_blanks = np.asarray(np.isnan(features).any(axis=0))
    rules = []
    for at, path in _paths(forest, Child(False, forest.roots[0]), []):
        if (leaf := forest.leaves[at]).value > min_probability:
            conditions = _conditions(path, names, wording, has_blanks)
            rules.append(_measured(conditions, leaf.value, reached == leaf.number, test))
    return sorted(rules, key=lambda rule: -rule.model_chance)[:MAX_RULES]


def _paths(forest: Forest, node: Child, path: list[Step]) -> Iterator[tuple[int, list[Step]]]:
    if node.is_leaf:
        yield node.index, path
    else:
        split = forest.splits[node.index]
        yield from _paths(forest, split.left, [*path, (split, True)])
        yield from _paths(forest, split.right, [*path, (split, False)])


def _conditions(
    path: list[Step], names: Sequence[str], wording: Wording, has_blanks: NDArray[Any]
) -> list[str]:
    """Words one condition for each feature on the path."""
    conditions = []
    for feature in dict.fromkeys(split.feature for split, _ in path):
        name, steps = names[feature], [step for step in path if step[0].feature == feature]
        if name in wording.categories:
            conditions.append(_among(name, steps, wording.categories[name]))
        else:
            takes_blanks = all(split.nan_goes_left == is_left for split, is_left in steps)
            conditions.append(_between(name, steps, takes_blanks and has_blanks[feature]))
    return conditions


def _among(name: str, steps: list[Step], words: Sequence[str]) -> str:
    wanted = [set(split.categories) for split, is_left in steps if is_left]
    barred = {code for split, is_left in steps if not is_left for code in split.categories}
    codes = sorted(set.intersection(*wanted) - barred if wanted else barred)
    return f"{name} is {'' if wanted else 'not '}{' or '.join(words[code] for code in codes)}"


def _between(name: str, steps: list[Step], takes_blanks: bool) -> str:
    above = max((split.threshold for split, is_left in steps if not is_left), default=-math.inf)
    up_to = min((split.threshold for split, is_left in steps if is_left), default=math.inf)
    if above == math.inf:
        return f"{name} is missing"
    limits = (("above", above), ("at most", up_to))
    bounds = [
        f"{word} {plain_number(round(x, 6) + 0.0, name)}" for word, x in limits if math.isfinite(x)
    ]
    return f"{name} is {' and '.join(bounds) or 'known'}{' or missing' if takes_blanks else ''}"


def _measured(
    conditions: list[str], probability: float, fires: NDArray[Any], test: LabelledRows
) -> DistilledRule:
    if not fires.any():
        return DistilledRule(conditions, probability, 0, None, 0.0, 1.0, 0.0)
    weights, happened = test.weights, test.happened
    precision = proportion(happened[fires], weights[fires])
    recall = proportion(fires[happened], weights[happened]).value if happened.any() else 0.0
    return DistilledRule(
        conditions,
        probability,
        int(fires.sum()),
        precision.value,
        precision.low,
        precision.high,
        recall,
    )
