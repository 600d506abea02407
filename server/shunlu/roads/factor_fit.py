"""Fits the factors by which real drives take longer than those on empty roads.

A link's factor is a product: one for the whole map, one for its road class, and one for each of
the H3 cells of three sizes that it lies in. A drive's time is the sum over its links, times a
factor for its hour of the week. All but the first are shrunk towards 1, so that a cell or an hour
with little data stays near the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from shunlu.roads.streets import Streets
from shunlu.roads.traffic import HOURS_A_WEEK
from shunlu_kernels.earth import Floats

CELL_RESOLUTIONS = (7, 8, 9)
# The loss is pseudo-Huber: quadratic within this error, and absolute beyond it.
_SMOOTH_WITHIN_S = 30.0
_MAX_LOG_FACTOR = 3.0


@dataclass(frozen=True)
class RoutedTrips:
    free_s: sparse.csr_array
    """This matrix of drives by links holds the free-flow time spent on each link."""
    known_s: Floats
    """This is each drive's time on the links whose speeds are given."""
    hours: NDArray[np.int64]
    actual_s: Floats

    def __getitem__(self, rows: NDArray[np.int64]) -> "RoutedTrips":
        return RoutedTrips(
            self.free_s[rows], self.known_s[rows], self.hours[rows], self.actual_s[rows]
        )


@dataclass(frozen=True)
class TrafficFactors:
    by_link: Floats
    by_hour: Floats

    def predict_s(self, drives: RoutedTrips) -> Floats:
        plain_s: Floats = drives.free_s @ self.by_link + drives.known_s
        return self.by_hour[drives.hours] * plain_s


def link_groups(
    streets: Streets, resolutions: Sequence[int] = CELL_RESOLUTIONS
) -> sparse.csr_array:
    """Returns the membership matrix of links by groups. The first group is the whole map."""
    middles = streets.middles().tolist()
    cells = ([h3.latlng_to_cell(*at, resolution) for at in middles] for resolution in resolutions)
    links = np.arange(len(middles))
    blocks = [
        sparse.csr_array(
            (np.ones(len(links)), (links, np.unique(np.asarray(keys), return_inverse=True)[1]))
        )
        for keys in (np.zeros(len(links)), streets.road_class, *cells)
    ]
    return sparse.hstack(blocks, format="csr")


def fit_factors(
    drives: RoutedTrips, groups: sparse.csr_array, prior: Floats, l2_penalty: float
) -> TrafficFactors:
    """Fits the factors, regularised towards `prior`, which has a factor for each link.

    `l2_penalty` is roughly how many drives it takes to move a factor.
    """
    group_count = groups.shape[1]
    penalties = np.r_[0.0, np.full(group_count - 1 + HOURS_A_WEEK, l2_penalty)]
    scale_s = drives.actual_s.mean()
    # Diagonal preconditioning: terms with much data have far more curvature than the others.
    drive_counts = groups.T @ drives.free_s.sum(axis=0) / scale_s
    step = 1 / np.sqrt(
        np.r_[drive_counts, np.bincount(drives.hours, minlength=HOURS_A_WEEK)] + l2_penalty
    )

    def factors(logs: Floats) -> TrafficFactors:
        by_link = np.clip(groups @ logs[:group_count], -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)
        return TrafficFactors(
            prior * np.exp(by_link),
            np.exp(np.clip(logs[group_count:], -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)),
        )

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        logs = step * scaled
        tried = factors(logs)
        predicted_s = tried.predict_s(drives)
        error_s = predicted_s - drives.actual_s
        size_s = np.hypot(error_s, _SMOOTH_WITHIN_S)
        slope = error_s / size_s / scale_s
        by_link = tried.by_link * (drives.free_s.T @ (slope * tried.by_hour[drives.hours]))
        by_hour = np.bincount(drives.hours, slope * predicted_s, HOURS_A_WEEK)
        gradient = np.r_[groups.T @ by_link, by_hour] + penalties * logs
        return size_s.sum() / scale_s + (penalties * logs**2).sum() / 2, step * gradient

    best = optimize.minimize(
        loss_and_gradient,
        np.zeros(len(step)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 300, "ftol": 1e-7},
    )
    return factors(step * best.x)
