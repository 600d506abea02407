"""The promotion gate: a new model must not clearly lose to its baseline or to the promoted version.

Every comparison is a paired bootstrap, on test rows that neither side trained on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Statistic, Weights, bootstrap, difference
from shunlu.models.repository import Repository, Version

MIN_UNITS = 30
MIN_UNITS_FOR_INTERVAL = 6
"""With fewer, even a loss on every unit is not significant: a sign test of five gives 0.06."""
PROMOTED_MARGIN = 0.02
"""Two runs of one trainer differ a little, so a model may trail the promoted one by this share."""
LEAK_AUC = 0.97
"""Behaviour is never this predictable, so some column must have been written after the outcome."""

_PERIOD = "training_period_s"


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """A trainer's test set, as independent units such as requests or users, with one metric."""

    metric: str
    higher_is_better: bool
    units: str
    """What the units are, in the plural."""
    times_s: NDArray[np.float64]
    """Each unit has a time, which is NaN if the data has none."""
    model: Statistic
    """This is the metric of the new model, as it was before any refit on the test set."""
    baseline_name: str
    baseline: Statistic
    score: Callable[[Version], Statistic]
    """This runs a stored version on the test set. It raises InvalidInput if that cannot be done."""


class GateCheck(NamedTuple):
    text: str
    failed: bool = False


def training_period(times_s: ArrayLike) -> dict[str, list[float]]:
    """Gives the entry of a manifest's `data` that says which rows the model has learned from."""
    known = np.asarray(times_s, np.float64)
    known = known[np.isfinite(known)]
    return {_PERIOD: [float(known.min()), float(known.max())]} if len(known) else {}


def gate_checks(holdout: Holdout, repository: Repository, name: str) -> Iterator[GateCheck]:
    """Compares the model with its baseline, and with the promoted version of `name` if any."""
    every_unit = np.ones(len(holdout.times_s))
    yield _compare(holdout, holdout.baseline_name, holdout.baseline, every_unit, margin=0)
    for number in repository.state(name).promoted[-1:]:
        try:
            yield _compare_with_promoted(holdout, repository, repository.load(name, number))
        except InvalidInput as error:
            yield GateCheck(f"{holdout.metric} is not compared with {name}/{number}: {error}")


def _compare_with_promoted(holdout: Holdout, repository: Repository, version: Version) -> GateCheck:
    # A version that records no period cannot have learned from rows that are later than its files.
    until_written = -np.inf, repository.written_s(version.name, version.number)
    first_s, last_s = version.manifest.data.get(_PERIOD, until_written)
    unseen = (holdout.times_s < first_s) | (holdout.times_s > last_s)
    if unseen.sum() < MIN_UNITS:
        return GateCheck(
            f"{holdout.metric} is not compared with {version}, which may have trained on "
            f"{(~unseen).sum():,} of the {len(unseen):,} test {holdout.units}."
        )
    weights = unseen.astype(np.float64)
    return _compare(holdout, str(version), holdout.score(version), weights, PROMOTED_MARGIN)


def _compare(
    holdout: Holdout, rival_name: str, rival: Statistic, weights: Weights, margin: float
) -> GateCheck:
    skipped = f"{holdout.metric} is not compared with {rival_name}"
    if weights.sum() < MIN_UNITS_FOR_INTERVAL:
        return GateCheck(f"{skipped}: that needs {MIN_UNITS_FOR_INTERVAL} test {holdout.units}.")
    gap = bootstrap(difference(holdout.model, rival), weights)
    if np.isnan(gap.value):
        return GateCheck(f"{skipped}: the test {holdout.units} do not define it.")
    ours, theirs = holdout.model(weights), rival(weights)
    is_worse = gap.high < 0 if holdout.higher_is_better else gap.low > 0
    failed = is_worse and abs(gap.value) > margin * abs(theirs)
    decimals = 1 if abs(theirs) >= 10 else 3
    return GateCheck(
        f"{holdout.metric} on {weights.sum():,.0f} test {holdout.units}: {ours:.{decimals}f}, "
        f"against {theirs:.{decimals}f} for {rival_name}. The difference is "
        f"{gap:+.{decimals}f}{', so the new model is clearly worse' if failed else ''}.",
        failed,
    )
