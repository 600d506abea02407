"""The rows that a dose model keeps, from which those for any amounts are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import scipy  # It loads `special` at first use, which scoring never makes.
from numpy.typing import ArrayLike, NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.out_of_fold import VALUE_NAMES, OutOfFoldRows
from shunlu.incentives.uplift.dose.spline import Spline, dose_name
from shunlu.incentives.uplift.dose.weights import balancing_weights, stratum_effects
from shunlu.incentives.uplift.levels import amounts_of
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows

_PREFIX = "dose_"
_STORED = "doses", "strata", "outcomes", "terms", "redeemed", "redemption_terms"


class CurveForm(msgspec.Struct, frozen=True):
    """It says how a user's terms become an expected outcome at each dose."""

    spline: Spline
    is_money: bool
    is_signed: bool = False
    """Otherwise an amount is never predicted below 0."""

    def means(self, margins: Floats) -> Floats:
        if not self.is_money:
            return np.asarray(scipy.special.expit(margins))
        return margins if self.is_signed else np.maximum(margins, 0)


class DoseConfig(msgspec.Struct, frozen=True):
    column: str
    reference: float
    doses: tuple[float, ...]
    """Each of the model's arms has this dose."""
    outcome: CurveForm
    redemption: CurveForm | None

    def doses_of(self, amounts: Mapping[str, float], flag: str) -> tuple[float, ...]:
        """A name that is a number is its own dose. Any other has its amount as the dose."""
        least, *_, most = self.outcome.spline.knots
        doses = []
        for name, amount in amounts.items():
            (number,) = amounts_of([name])
            doses.append(float(amount if number is None else number))
            if not least <= doses[-1] <= most:
                what = f"{name[:40]!r}, at {amount:g}," if number is None else name
                message = (
                    f"{what} is outside the trial's range of {self.column}, {dose_name(least)} to "
                    f"{dose_name(most)}. The model does not extrapolate."
                )
                raise InvalidInput("DOSE_OUT_OF_RANGE", message, flag)
        return tuple(doses)


class Curves(NamedTuple):
    """Each user has a row of terms: the margin at the least dose, and the rise of each step."""

    form: CurveForm
    terms: Floats

    def at(self, doses: ArrayLike) -> Floats:
        """Returns [users, doses]."""
        steps = self.form.spline.steps(doses)
        return self.form.means(self.terms[:, :1] + self.terms[:, 1:] @ steps.T)

    def at_own(self, doses: Floats) -> Floats:
        rises = self.terms[:, 1:] * self.form.spline.steps(doses)
        return self.form.means(self.terms[:, 0] + rises.sum(axis=1))


@dataclass(frozen=True)
class DoseRows:
    """No row's terms were fitted to it."""

    config: DoseConfig
    doses: Floats
    strata: Rows
    outcomes: Floats
    terms: Floats
    redeemed: Floats | None = None
    redemption_terms: Floats | None = None
    values: Mapping[str, Matrix] = field(default_factory=dict)

    @classmethod
    def stored_in(cls, config: DoseConfig, arrays: Mapping[str, NDArray[Any]]) -> "DoseRows":
        own = {name.removeprefix(_PREFIX): array for name, array in arrays.items()}
        values = {name: own.pop(name) for name in VALUE_NAMES if name in own}
        return cls(config, **own, values=values)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        fields = {name: getattr(self, name) for name in _STORED} | dict(self.values)
        return {_PREFIX + name: array for name, array in fields.items() if array is not None}

    @property
    def curves(self) -> Curves:
        return Curves(self.config.outcome, self.terms)

    @cached_property
    def expected(self) -> Floats:
        """Each row is expected to have this outcome, at its own dose and in its own stratum."""
        every = np.ones(len(self.doses), bool)
        return self._with_strata(self.curves, self.outcomes, every)

    @property
    def variances(self) -> Floats:
        """A binary outcome has this variance. An amount has 0 here."""
        expected = self.expected
        return 0 * expected if self.config.outcome.is_money else expected * (1 - expected)

    def uplift(self, doses: ArrayLike) -> Floats:
        return self.curves.at(doses) - self.curves.at([self.config.reference])

    def weights(self, doses: ArrayLike) -> Floats:
        ramps = self.config.outcome.spline.ramps
        contrasts = ramps(doses) - ramps([self.config.reference])
        return balancing_weights(ramps(self.doses), self.strata, contrasts)

    def scores(self, doses: ArrayLike) -> Floats:
        """Returns each row's doubly robust score for the uplift of each dose."""
        return self.uplift(doses) + self.weights(doses) * (self.outcomes - self.expected)[:, None]

    def for_doses(self, doses: Sequence[float]) -> OutOfFoldRows:
        uplift, expected = self.uplift(doses).astype(np.float32), self.expected
        redemption, own_redemption, redeemed = self.redemptions(doses)
        return OutOfFoldRows(
            uplift=uplift,
            redemption=redemption.astype(np.float32),
            expected_uplift=uplift,
            weights=self.weights(doses).astype(np.float32),
            residuals=(self.outcomes - expected).astype(np.float32),
            variances=self.variances.astype(np.float32),
            arms=self._arms(doses),
            own_redemption=own_redemption.astype(np.float32),
            redeemed=redeemed.astype(np.float32),
            values=self.values,
        )

    def redemption_errors(self, doses: Sequence[float]) -> Floats:
        """Returns the relative standard error of the rate among the rows near each dose."""
        is_near = self._is_near(doses)
        counts = (self.redemptions(doses)[2] @ is_near).clip(min=1)
        return np.asarray(np.sqrt(1 / counts - 1 / is_near.sum(axis=0)))

    @property
    def _is_treated(self) -> NDArray[np.bool_]:
        return np.asarray(self.doses != self.config.reference)

    def redemptions(self, doses: Sequence[float]) -> tuple[Floats, Floats, Floats]:
        """Returns the probabilities at those doses and at the rows' own, and what happened."""
        if form := self.config.redemption:
            assert self.redeemed is not None
            assert self.redemption_terms is not None
            curves = Curves(form, self.redemption_terms)
            own = self._with_strata(curves, self.redeemed, self._is_treated)
            return curves.at(doses), own, self.redeemed
        if self.config.outcome.is_money:
            always = np.ones(len(self.doses))
            return np.ones((len(always), len(doses))), always, always
        return self.curves.at(doses), self.expected, self.outcomes

    def _with_strata(self, curves: Curves, outcomes: Floats, among: NDArray[np.bool_]) -> Floats:
        own = curves.at_own(self.doses)
        own[among] += stratum_effects(outcomes - own, self.strata, among)
        return own if curves.form.is_money else own.clip(1e-4, 1 - 1e-4)

    def _is_near(self, doses: Sequence[float]) -> NDArray[np.bool_]:
        """Marks the treated rows within half an interval between knots, or else the nearest."""
        ramps = self.config.outcome.spline.ramps
        distances = np.abs(ramps(self.doses).sum(axis=1)[:, None] - ramps(doses).sum(axis=1))
        distances[~self._is_treated] = np.inf
        return np.asarray(distances <= np.maximum(distances.min(axis=0), 0.5))

    def _arms(self, doses: Sequence[float]) -> NDArray[np.int16]:
        """Doses that are near the same rows share them at random, so that each has some."""
        is_near = self._is_near(doses)
        draws = is_near * (1 + np.random.default_rng(0).random(is_near.shape))
        return np.where(is_near.any(axis=1), draws.argmax(axis=1), -1).astype(np.int16)
