"""Compares a model's inputs with its training set.

A later period, or a segment of the users, differs from the training set too. So no distance alone
stops a command: each rule looks for the mark of one mistake. See docs/models.md.
"""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.distribution import Distribution, Magnitudes, as_float32

Values = NDArray[np.float32]

SAMPLE_ROWS = 100_000
"""A sample of this many rows, in their order, serves as well as a whole table."""
# A feature that was blank more often than this is optional, so a request may lack it.
_MAX_BLANK_SHARE = 0.2
# Blanks come in runs, such as a day without weather, so this many rows count as one observation.
_ROWS_IN_A_RUN = 20
_SIGNIFICANCE = 1e-4
# A later table may have categories that training lacked, such as a new province.
_NEW_CATEGORY_SHARE = 0.01
# A feature that grows with time stays in range for this many lengths of the training period.
_MARGIN_WIDTHS = 3
_MIN_OBSERVATIONS = 5
_MIN_SWAP_ROWS = 20
_MIN_SWAP_DISTANCE = 0.1
_MAX_SWAP_SUSPECTS = 12


def is_expected(trained: Distribution) -> bool:
    """Says whether the feature nearly always had a value in training, as far as is known."""
    return (trained.blank_share or 0) <= _MAX_BLANK_SHARE


def plausible_range(trained: Distribution) -> tuple[float, float]:
    """Returns the bounds beyond which a lone value is far out of range."""
    if trained.is_categorical or trained.low is None or trained.high is None:
        return -math.inf, math.inf
    low, high = trained.tails or (trained.low, trained.high)
    if trained.low <= 0 <= trained.high:
        low, high = min(low, 0), max(high, 0)
    margin = _MARGIN_WIDTHS * ((high - low) or max(abs(high), 1))
    # Values that stay well clear of zero, as prices do, are in a wrong unit when they come near it.
    if trained.magnitudes and low > trained.magnitudes.median / 25:
        return max(low - margin, low / (1 + _MARGIN_WIDTHS)), high + margin
    return low - margin, high + margin


def differences(
    trained: Mapping[str, Distribution], columns: Mapping[str, NDArray[Any]]
) -> dict[str, str]:
    """Describes each column that is blank, out of range, in another unit or swapped, by its name.

    The columns are encoded as the model takes them, so NaN is a blank, text or a new category.
    """
    samples = {
        name: as_float32(values[:: -(-len(values) // SAMPLE_ROWS)])
        for name, values in columns.items()
        if name in trained and len(values)
    }
    swaps, found = _swaps(trained, samples), {}
    for name, values in samples.items():
        was, known = trained[name], values[~np.isnan(values)]
        if fault := (
            swaps.get(name)
            or _blanks(was, len(values) - len(known), len(values))
            or _other_unit(was, known)
            or _out_of_range(was, known, len(values))
            or _fractions(was, known)
        ):
            found[name] = f"{name} {fault}"
    return found


def check_inputs(found: Mapping[str, str], table: object, *, skip_checks: bool) -> list[str]:
    """Stops on any of those `differences`. With `skip_checks`, it returns them as notes."""
    if found and not skip_checks:
        lines = [
            f"{table} differs from the model's training data.",
            *found.values(),
            "Correct the table, name your columns with --column, or go on with --skip-checks.",
        ]
        raise InvalidInput("BAD_INPUTS", "\n".join(lines))
    return list(found.values())


def _blanks(trained: Distribution, blank_count: int, row_count: int) -> str | None:
    share, usual = blank_count / row_count, trained.blank_share
    # Ids, such as merchants', turn over, and a new one is encoded as a blank is.
    has_few_categories = trained.edges and not trained.shares[-1]
    is_id = trained.is_categorical and not has_few_categories
    if usual is None:
        # It may have been mostly blank in training too, so only a long empty column stops.
        usual, is_blank = 0.4, share == 1
    elif is_id or not is_expected(trained):
        usual = max(usual, _MAX_BLANK_SHARE)
        is_blank = 1 - share < (1 - usual) / 20
    else:
        usual = max(usual, _NEW_CATEGORY_SHARE) if trained.is_categorical else usual
        is_blank = share > 0.5
    if not is_blank or _tail_probability(share, usual, row_count) > _SIGNIFICANCE:
        return None
    other = "new to the model" if trained.is_categorical else "not a number"
    fault = f"is blank or {other} in {share:.0%} of the rows."
    if trained.blank_share is None:
        return fault
    return f"{fault} In training, {trained.blank_share:.0%} were blank."


def _tail_probability(share: float, usual: float, row_count: int) -> float:
    """Returns Chernoff's bound on the probability of such a share, where `usual` is expected."""
    if share <= usual or usual == 0:
        return float(share <= usual)
    divergence = share * math.log(share / usual)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - usual))
    return math.exp(-divergence * max(row_count / _ROWS_IN_A_RUN, 1))


def _other_unit(trained: Distribution, known: Values) -> str | None:
    if not (was := trained.magnitudes) or not known.any():
        return None
    now, sizes = Magnitudes.of(known[known != 0]), np.abs(known)
    ratio = now.median / was.median
    # A segment can move the median as far, but stays within the training values and is narrower.
    is_as_wide = len(known) >= 100 and _log_spread(now) >= 0.75 * _log_spread(was)
    least_ratio, least_share = (15, 0.025) if is_as_wide else (40, 0.25)
    beyond = sizes > np.float32(was.greatest) if ratio > 1 else sizes < np.float32(was.least)
    beyond &= sizes > 0
    if (
        max(ratio, 1 / ratio) < least_ratio
        or beyond.sum() < least_share * np.count_nonzero(known)
        or (beyond & _run_starts(known)).sum() < _MIN_OBSERVATIONS
    ):
        return None
    times = f"{_figure(ratio, 2)} times" if ratio > 1 else f"1/{_figure(1 / ratio, 2)} of"
    return (
        f"is about {times} what it was in training: a typical value is {_figure(now.median)}, "
        f"and was {_figure(was.median)}. Is it in another unit?"
    )


def _log_spread(sizes: Magnitudes) -> float:
    return math.log(sizes.upper_quartile / sizes.lower_quartile)


def _out_of_range(trained: Distribution, known: Values, row_count: int) -> str | None:
    if trained.low is None or trained.high is None:
        return None
    low, high = plausible_range(trained)
    values = known.astype(np.float64)
    outside = values[(values < low) | (values > high)]
    # In a sparse column, blanks and zeros are no evidence that the few other values are right.
    are_many = len(outside) >= _MIN_OBSERVATIONS
    if 2 * len(outside) <= (np.count_nonzero(values) if are_many and outside.all() else row_count):
        return None
    example = float(np.quantile(outside, 0.5, method="lower"))
    return (
        f"is far out of range in {len(outside):,} of {row_count:,} rows checked, with values such "
        f"as {_figure(example)}. In training it ran from {_figure(trained.low)} to "
        f"{_figure(trained.high)}."
    )


def _fractions(trained: Distribution, known: Values) -> str | None:
    is_fraction = known != known.round()
    least = max(_MIN_OBSERVATIONS, int(np.count_nonzero(known)) / 2)
    if not trained.is_whole or is_fraction.sum() < least:
        return None
    return (
        f"has fractions such as {_figure(float(known[is_fraction][0]))} in "
        f"{is_fraction.mean():.0%} of its values. In training it had only whole numbers."
    )


def _swaps(trained: Mapping[str, Distribution], samples: Mapping[str, Values]) -> dict[str, str]:
    """Finds the pairs in which each column fits the other's training values far better."""
    own = {
        name: _distance(trained[name], values)
        for name, values in samples.items()
        if trained[name].edges and len(values) >= _MIN_SWAP_ROWS
    }
    suspects = [name for name in own if own[name] > _MIN_SWAP_DISTANCE]
    suspects = sorted(suspects, key=lambda name: -own[name])[:_MAX_SWAP_SUSPECTS]
    # Kolmogorov and Smirnov's test at about 1e-5, with a run of equal values as one observation.
    is_moved = {n: own[n] * math.sqrt(_run_starts(samples[n]).sum()) > 2.5 for n in suspects}
    pairs = []
    for one, other in combinations(suspects, 2):
        if trained[one].is_categorical != trained[other].is_categorical:
            continue
        twins = (one, other), (other, one)
        crossed = {name: _distance(trained[twin], samples[name]) for name, twin in twins}
        ratio = sum(crossed.values()) / (own[one] + own[other])
        # Values that only the twin's range holds are evidence that no segment can give.
        if any(_outside(trained[name], samples[name]) > 0.1 for name in crossed):
            is_swap = ratio < 0.6 and (is_moved[one] or is_moved[other])
            is_swap &= all(_outside(trained[twin], samples[name]) < 0.02 for name, twin in twins)
        else:
            # Two flags can trade their rates in a segment, so they must fit more closely.
            are_flags = max(len(trained[name].edges) for name in crossed) <= 2
            is_swap = ratio < (0.1 if are_flags else 0.3) and is_moved[one] and is_moved[other]
        if is_swap and all(crossed[name] < own[name] for name in crossed):
            pairs.append((ratio, twins, crossed))
    found: dict[str, str] = {}
    for _, twins, crossed in sorted(pairs, key=lambda pair: pair[0]):
        if not crossed.keys() & found.keys():
            for name, twin in twins:
                found[name] = (
                    f"looks swapped with {twin}: its distribution is {own[name]:.0%} away from "
                    f"its own in training, and {crossed[name]:.0%} from that of {twin}."
                )
    return found


def _run_starts(values: Values) -> NDArray[np.bool_]:
    """Marks the first of equal neighbours, since one search's or one day's rows repeat a value."""
    bits = values.view(np.int32)
    return np.append(True, bits[1:] != bits[:-1])[: len(values)]


def _distance(trained: Distribution, values: Values) -> float:
    """Returns Kolmogorov and Smirnov's distance at the edges, or categories' total variation."""
    blank = trained.blank_share or 0
    expected = np.append(np.array(trained.shares) * (1 - blank), blank)
    gaps = trained.counts(values) / len(values) - expected
    if trained.is_categorical:
        return float(np.abs(gaps).sum() / 2)
    # The outer bins are open, so they hide values that lie beyond all those of training.
    return max(float(np.abs(gaps.cumsum()).max()), _outside(trained, values))


def _outside(trained: Distribution, values: Values) -> float:
    low, high = as_float32(np.array([trained.low, trained.high]))
    return float(((values < low) | (values > high)).mean())


def _figure(value: float, digits: int = 4) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e15 else f"{rounded:g}"
