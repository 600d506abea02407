"""The rows of a trial as a model keeps them, on which a plan can be evaluated off-policy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

VALUE_NAMES = ("order_value", "order_margin")
"""A plan weighs its gains by these, so they are the only features that are kept."""
_PREFIX = "trial_"


class OutOfFoldRows(NamedTuple):
    """Nothing that is predicted for a row was fitted to it. A matrix has a column for each arm.

    A row's doubly robust score for an arm is `expected_uplift + weights * residuals`.
    """

    uplift: Floats
    """The model's whole procedure, calibration included, gave these from the other folds."""
    redemption: Floats
    """These are the probabilities by which a plan would cost each coupon."""
    expected_uplift: Floats
    """These come from the outcome models, which serve only to lower the variance."""
    weights: Floats
    """An inverse propensity is positive in the row's own arm, and negative in all for control."""
    residuals: Floats
    """Each is the outcome, less the one expected under the row's own treatment."""
    variances: Floats
    """A binary outcome has this variance. An amount has 0 here."""
    arms: NDArray[np.int16]
    """Each is the row's own arm, or one that is near its dose. Any other row has -1."""
    own_redemption: Floats
    """Each is the probability of redemption under the row's own treatment."""
    redeemed: Floats
    values: Mapping[str, Floats] = {}
    """It has those of VALUE_NAMES that are features."""

    @classmethod
    def stored_in(cls, arrays: Mapping[str, NDArray[np.generic]]) -> "OutOfFoldRows | None":
        if f"{_PREFIX}uplift" not in arrays:
            return None
        own = {name.removeprefix(_PREFIX): array for name, array in arrays.items()}
        values = {name: own[name] for name in VALUE_NAMES if name in own}
        return cls._make([*(own[name] for name in cls._fields[:-1]), values])

    @property
    def arrays(self) -> dict[str, NDArray[np.generic]]:
        fields = self._asdict()
        return {_PREFIX + name: array for name, array in (fields | fields.pop("values")).items()}

    def of_arms(self, arms: Sequence[int]) -> "OutOfFoldRows":
        """Keeps these columns. A row of another arm then counts for nothing."""
        places = np.full(self.uplift.shape[1] + 1, -1, np.int16)
        places[arms] = np.arange(len(arms))
        return self._replace(
            uplift=self.uplift[:, arms],
            redemption=self.redemption[:, arms],
            expected_uplift=self.expected_uplift[:, arms],
            weights=self.weights[:, arms],
            arms=places[self.arms],
        )
