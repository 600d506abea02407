"""Reads the text file that LightGBM's `save_model` writes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import lightgbm
import numpy as np
from numpy.typing import NDArray

from shunlu.learning.forest import ZERO_BAND, Forest, dumped_forest
from shunlu.learning.importing.boosted import BoostedTrees, Output, convert_trees
from shunlu.learning.importing.categories import Category
from shunlu.learning.importing.decimals import as_written
from shunlu.learning.importing.lightgbm_text import ModelText, parse_text
from shunlu.learning.importing.marginals import thresholds_of
from shunlu.learning.importing.source import Converted, ModelSource

_OUTPUTS: dict[str, Output] = {
    **dict.fromkeys(("binary", "cross_entropy"), "sigmoid"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    "cross_entropy_lambda": "softplus",
}
_LARGEST_WHOLE = 2**24
_NOTED_SHARE = 1e-4


def read_lightgbm(content: bytes, source: ModelSource) -> Converted:
    text = parse_text(content, source)
    names = source.name_features(text.names)
    objective, *options = text.objective.split() or [""]
    try:
        booster = lightgbm.Booster(model_str=text.checked)
        slope = next((float(o.partition(":")[2]) for o in options if "sigmoid:" in o), 1.0)
        forest = dumped_forest(booster.dump_model(), slope)
    except RecursionError:
        raise source.unsupported("has trees too deep to read. Set max_depth.") from None
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise source.damaged(str(error).strip()) from error
    notes = [] if objective else ["The objective was a custom one, so the score is the raw score."]
    categories = _categories(text, names, source, notes)
    cuts = {at: each for at, each in thresholds_of(forest).items() if at not in categories}
    in_float64 = [at for at, each in cuts.items() if not _are_float32_midpoints(each)]
    for at in sorted(set(in_float64) | {at for at in cuts if abs(cuts[at]).max() > _LARGEST_WHOLE}):
        notes += _precision_note(names[at], cuts[at], text.ranges.get(at, (0, 0)))

    def predict(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        theirs = rows.copy()
        theirs[:, in_float64] = as_written(rows[:, in_float64])
        return np.asarray(booster.predict(theirs, num_threads=1))

    return convert_trees(
        BoostedTrees(
            library="LightGBM",
            names=names,
            forest=_for_decimals(forest, in_float64),
            output="signed_square" if "sqrt" in options else _OUTPUTS.get(objective, "sum"),
            categories=categories,
            ranges=text.ranges,
            had_blanks=text.had_blanks,
            predict=predict,
            notes=notes,
        )
    )


def _are_float32_midpoints(thresholds: NDArray[np.float64]) -> bool:
    """LightGBM puts a threshold one step of float64 above the midpoint of two values."""
    fractions, _ = np.frexp(np.nextafter(thresholds[np.abs(thresholds) > ZERO_BAND], -np.inf))
    return bool((np.ldexp(fractions, 40) % 1 == 0).all())


def _for_decimals(forest: Forest, features: Iterable[int]) -> Forest:
    """Moves thresholds to float32, so that a short decimal goes the way that it does in float64.

    Between the ratings 4.3 and 4.5 the threshold is just above 4.4, and 4.4 in float32 is further.
    """
    cuts, moved = thresholds_of(forest), defaultdict[int, dict[float, float]](dict)
    for at in features:
        near = cuts[at].astype(np.float32)
        goes_left = as_written(near.astype(np.float64)) <= cuts[at]
        ours = np.where(goes_left, near, np.nextafter(near, np.float32(-np.inf)))
        moved[at] = dict(zip(cuts[at].tolist(), ours.tolist(), strict=True))
    splits = [
        replace(split, threshold=moved[split.feature].get(split.threshold, split.threshold))
        for split in forest.splits
    ]
    return replace(forest, splits=splits)


def _precision_note(name: str, cuts: NDArray[np.float64], ends: Sequence[float]) -> list[str]:
    """Warns if the feature has more digits than float32, and its thresholds are close enough."""
    cuts, exact = cuts[np.abs(cuts) > ZERO_BAND], np.array(ends)
    narrow = exact.astype(np.float32).astype(np.float64)
    if not len(cuts) or (
        np.abs(cuts).max() < _LARGEST_WHOLE and (as_written(narrow) == exact).all()
    ):
        return []
    steps = np.spacing(np.abs(cuts).astype(np.float32))
    # This is about the share of the values that lie within a step of a threshold.
    if steps.sum() < _NOTED_SHARE * (np.subtract(*np.quantile(cuts, [0.9, 0.1])) or np.ptp(exact)):
        return []
    return [
        f"{name} is served in float32, in steps of up to {steps.max():.2g}, and the model splits "
        "it more finely. A value that near a threshold may score differently. To avoid that, train "
        "on float32."
    ]


def _categories(
    text: ModelText, names: Sequence[str], source: ModelSource, notes: list[str]
) -> dict[int, Sequence[Category]]:
    """A category of pandas is known by its position, and any other is a whole number."""
    placed = _place_pandas_categories(text, source)
    notes += [
        f"{names[at]} is taken for the ordered categories {', '.join(map(str, values[:10]))}."
        for at, values in placed.items()
        if at in text.ranges
    ]
    numbered = {
        at: range(max(codes, default=-1) + 1)
        for at, codes in text.category_codes.items()
        if max(codes, default=0) < 2 * len(codes) + 100  # Sparse ones are simply read as numbers.
    }
    return {**numbered, **placed}


def _place_pandas_categories(text: ModelText, source: ModelSource) -> dict[int, list[Category]]:
    """The file lists pandas' categories in the order of their columns, but not which those are.

    This finds the alignment of lists to features that suits the features' values best.
    """

    def suitability(at: int, count: int) -> float:
        if at in text.category_codes:
            largest = max(text.category_codes[at], default=-1)
            return -np.inf if largest >= count else 8 + (largest == count - 1)
        if at not in text.ranges:  # It was constant.
            return 1 + (count <= 1)
        low, high = text.ranges[at]  # LightGBM reads ordered categories as numbers.
        fits = low.is_integer() and high.is_integer() and 0 <= low <= high < count
        return 1 + 2 * (high - low == count - 1) if fits else -np.inf

    lists = text.pandas_categories
    # By how many lists are placed: the best total, and up to two alignments that reach it.
    best: dict[int, tuple[float, list[tuple[int, ...]]]] = {0: (0, [()])}
    for at in range(len(text.names)):
        for placed in sorted(set(best) - {len(lists)}, reverse=True):
            total = best[placed][0] + suitability(at, len(lists[placed]))
            # Which constant feature takes a list makes no difference.
            is_used = at in text.category_codes or at in text.ranges
            found = [(*way, at if is_used else -1) for way in best[placed][1]]
            rival, ways = best.get(placed + 1, (-np.inf, []))
            if total > -np.inf and total >= rival:
                tied = ways if total == rival else []
                best[placed + 1] = total, list(dict.fromkeys(tied + found))[:2]
    if len(lists) not in best:
        raise source.damaged("its pandas categories suit none of its features")
    first, *others = best[len(lists)][1]
    if others:
        a, b, values = next(t for t in zip(first, others[0], lists, strict=True) if t[0] != t[1])
        rivals = " or ".join(text.names[at] if at >= 0 else "a constant column" for at in (a, b))
        raise source.unsupported(
            f"does not tell whether the categories {', '.join(map(str, values[:5]))} belong to "
            f"{rivals}. Train it with every categorical column as an unordered pandas category."
        )
    return {at: values for at, values in zip(first, lists, strict=True) if at >= 0}
