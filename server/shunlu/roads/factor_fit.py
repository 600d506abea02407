"""Fits the factors by which real drives take longer than those on empty roads.

A link's factor is log-linear in its features. A drive's time is the sum over its links, times the
factors of the hours in which it is driven. All terms but the first feature's are shrunk towards a
prior, so that an area or an hour with little data stays near it.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from shunlu.roads.traffic import HOURS_A_WEEK
from shunlu_kernels.earth import Floats

# The loss is pseudo-Huber: quadratic within this error, and absolute beyond it.
_SMOOTH_WITHIN_S = 30.0
_MAX_LOG_FACTOR = 3.0
_DRIFT_PENALTY = 10.0


@dataclass(frozen=True)
class RoutedTrips:
    free_s: sparse.csr_array
    """This matrix of drives by links holds the free-flow time spent on each link."""
    known_s: Floats
    """This is each drive's time on the links whose speeds are given."""
    hour_shares: sparse.csr_array
    """This matrix of drives by hours of the week holds the share of each drive's time."""
    actual_s: Floats

    def __len__(self) -> int:
        return len(self.actual_s)

    def __getitem__(self, rows: NDArray[np.int64]) -> "RoutedTrips":
        return RoutedTrips(
            self.free_s[rows], self.known_s[rows], self.hour_shares[rows], self.actual_s[rows]
        )


@dataclass(frozen=True)
class TrafficFactors:
    by_link: Floats
    by_hour: Floats

    def by_drive(self, drives: RoutedTrips) -> Floats:
        """Returns the harmonic mean of each drive's hour factors, since speeds add up over time."""
        mean: Floats = 1 / (drives.hour_shares @ (1 / self.by_hour))
        return mean

    def predict_s(self, drives: RoutedTrips) -> Floats:
        map_s: Floats = drives.free_s @ self.by_link + drives.known_s
        return self.by_drive(drives) * map_s


def fit_factors(
    drives: RoutedTrips, features: sparse.csr_array, prior: TrafficFactors, l2_penalty: float
) -> TrafficFactors:
    """Fits the factors, regularised towards `prior`. `features` has a row for each link.

    `l2_penalty` is roughly how many drives it takes to move a factor.
    """
    # The search sees only the links that were driven, so its cost does not grow with the map.
    links = np.unique(drives.free_s.indices)
    driven = features[links]
    columns = np.union1d([0], driven.indices)
    weights = np.zeros(features.shape[1], features.dtype)
    weights[columns], by_hour = _fit_logs(
        replace(drives, free_s=drives.free_s[:, links]),
        driven[:, columns].astype(np.float64),
        replace(prior, by_link=prior.by_link[links]),
        l2_penalty,
    )
    return _adjusted(prior, features @ weights, by_hour)


def _fit_logs(
    drives: RoutedTrips, features: sparse.csr_array, prior: TrafficFactors, l2_penalty: float
) -> list[Floats]:
    """Returns the features' weights, and the logarithms of the hours' ratios to the prior."""
    count = features.shape[1]
    penalties = np.r_[0.0, np.full(count - 1 + HOURS_A_WEEK, l2_penalty)]
    scale_s = drives.actual_s.mean()
    # Diagonal preconditioning: terms with much data have far more curvature than the others.
    drive_counts = features.T @ drives.free_s.sum(axis=0) / scale_s
    hour_counts = drives.hour_shares.sum(axis=0)
    step = 1 / np.sqrt(np.r_[drive_counts, hour_counts] + l2_penalty)

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        logs = step * scaled
        tried = _adjusted(prior, features @ logs[:count], logs[count:])
        predicted_s, by_drive = tried.predict_s(drives), tried.by_drive(drives)
        error_s = predicted_s - drives.actual_s
        size_s = np.hypot(error_s, _SMOOTH_WITHIN_S)
        slope = error_s / size_s / scale_s * by_drive
        by_link = tried.by_link * (drives.free_s.T @ slope)
        by_hour = drives.hour_shares.T @ (slope * predicted_s) / tried.by_hour
        # Hours apply to the whole map, so a stiff penalty keeps them from taking the drives' level.
        drift = hour_counts @ logs[count:] / len(drives)
        by_hour += _DRIFT_PENALTY * drift * hour_counts
        gradient = np.r_[features.T @ by_link, by_hour] + penalties * logs
        penalty = penalties @ logs**2 + _DRIFT_PENALTY * len(drives) * drift**2
        return size_s.sum() / scale_s + penalty / 2, step * gradient

    best = optimize.minimize(
        loss_and_gradient,
        np.zeros(len(step)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 300, "ftol": 1e-7},
    )
    return np.split(step * best.x, [count])


def _adjusted(prior: TrafficFactors, link_logs: Floats, hour_logs: Floats) -> TrafficFactors:
    return TrafficFactors(
        prior.by_link * np.exp(np.clip(link_logs, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)),
        prior.by_hour * np.exp(np.clip(hour_logs, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)),
    )
