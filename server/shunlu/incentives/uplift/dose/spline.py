"""The monotone spline basis in the dose (I-splines), and where its knots go."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from shunlu.incentives.uplift.trial import MIN_ROWS_IN_ARM, Floats

MAX_KNOTS = 7


def dose_name(dose: float) -> str:
    """Writes a dose as the name of an arm, with no exponent."""
    return np.format_float_positional(dose + 0.0, precision=12, fractional=False, trim="-")


class Spline(msgspec.Struct, frozen=True):
    knots: tuple[float, ...]
    """They rise from the trial's least dose to its greatest."""
    has_jump: bool = False
    """Any offer at all may do much, so the rise from 0 to the next knot is a step of its own."""

    @classmethod
    def of(cls, doses: Floats) -> "Spline":
        """Each of a few levels is a knot. Otherwise more rows get more knots, at quantiles."""
        levels, counts = np.unique(doses, return_counts=True)
        has_jump = bool(levels[0] == 0 and counts[0] >= MIN_ROWS_IN_ARM)
        knots, counts = levels[int(has_jump) :], counts[int(has_jump) :]
        if len(knots) > MAX_KNOTS or counts.min() < MIN_ROWS_IN_ARM:
            count = int(np.clip(round(counts.sum() ** 0.2), 2, MAX_KNOTS))
            # The root keeps one very common dose from drawing most of the knots.
            shares = np.linspace(0, 1, count)
            knots = np.quantile(knots, shares, weights=counts**0.5, method="inverted_cdf")
        return cls(tuple(np.unique([levels[0], *knots]).tolist()), has_jump)

    def ramps(self, doses: ArrayLike) -> Floats:
        """Returns [doses, intervals]: how much of each interval between knots is passed."""
        passed = np.asarray(doses, np.float64)[:, None] - self.knots[:-1]
        return np.asarray((passed / np.diff(self.knots)).clip(0, 1))

    def steps(self, doses: ArrayLike) -> Floats:
        """Returns [doses, steps]. Each step rises smoothly from 0 to 1."""
        ramps = self.ramps(doses)
        of_ramps, of_squares = self.mixing()
        return np.asarray(ramps @ of_ramps + ramps**2 @ of_squares)

    def mixing(self) -> tuple[Floats, Floats]:
        """Returns what the ramps, and their squares, add to the steps.

        A step is the integral of a hat function that peaks at one knot, so a sum of steps has a
        continuous slope. The jump is a plain ramp, since the trial has no dose inside it.
        """
        gaps, first = np.diff(self.knots), int(self.has_jump)
        if len(gaps) == first:
            return np.ones((1, 1)), np.zeros((1, 1))
        falling, rising = (np.eye(len(gaps), len(gaps) + 1, k) * gaps[:, None] for k in (0, 1))
        rising[:first] = 0
        of_ramps, of_squares = falling, (rising - falling) / 2
        of_squares[:first] = 0
        totals = (of_ramps + of_squares).sum(axis=0)
        return of_ramps / totals, of_squares / totals

    def shape(self, power: float) -> Floats:
        """Returns each step's share of a rise that follows this power of the dose."""
        first = int(self.has_jump)
        knots = np.array(self.knots[first:])
        if len(knots) == 1:
            return np.ones(1)
        # A step holds what the curve gains between the midpoints on either side of its knot.
        edges = np.r_[knots[0], (knots[:-1] + knots[1:]) / 2, knots[-1]]
        if self.has_jump:
            return np.asarray(np.diff((np.r_[0, edges] / knots[-1]) ** power))
        heights = (edges - knots[0] + 0.1 * np.ptp(knots)) ** power
        return np.asarray(np.diff(heights) / np.ptp(heights), np.float64)

    def positions(self, doses: ArrayLike) -> Floats:
        """Places doses from 0 to 1, with equal room for each interval, and half for a jump."""
        ramps = self.ramps(doses)
        if self.has_jump and ramps.shape[1] > 1:
            return np.asarray((ramps[:, 0] + ramps[:, 1:].mean(axis=1)) / 2)
        return np.asarray(ramps.mean(axis=1))
