"""Says what calibration may change about the typical factors, and what it assumes without trips."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, stats

from shunlu.roads.factor_fit import RoutedTrips, TrafficFactors
from shunlu.roads.link_grid import LinkGrid
from shunlu.roads.streets import Streets
from shunlu.roads.traffic import BUILT_UP_FACTORS, TYPICAL_WEEK, blended_factors, is_of_class
from shunlu_kernels.earth import Floats

_CELLS_M = (1600.0, 400.0, 130.0)
_COVERAGE_CELL_M = 3000.0
# About seven trips along one road give this much driving, at free flow.
_COVERED_S_PER_KM2 = 100.0


def link_features(streets: Streets, built_up: Floats, drives: RoutedTrips) -> sparse.csr_array:
    """Returns the matrix of links by features, whose first column covers most of the driving.

    Every feature fades to 0 away from the drives, so that other areas keep their typical factors.
    """
    grid = LinkGrid(streets)
    driven_s = drives.free_s.sum(axis=0)
    driven = grid.density_per_km2(driven_s, _COVERAGE_CELL_M)
    coverage = np.minimum(driven / _COVERED_S_PER_KM2, 1) * ~is_of_class(streets, "ferry")
    fade = sparse.diags_array(coverage.astype(np.float32), format="csr")
    # Town and country each have a level, so a city's does not slow the few roads out of it.
    levels = sorted([built_up, 1 - built_up], key=lambda share: -share @ driven_s)
    blocks = [fade @ sparse.csr_array(np.column_stack(levels), dtype=np.float32)]
    blocks += [fade @ _class_indicators(streets)]
    blocks += [fade @ grid.shares(cell_m, coverage > 0) for cell_m in _CELLS_M]
    return sparse.hstack(blocks, format="csr")


def _class_indicators(streets: Streets) -> sparse.csr_array:
    """Returns the one-hot matrix of links by road classes."""
    # Wider indices here would widen those of all the features.
    links = np.arange(len(streets.road_class), dtype=np.int32)
    return sparse.csr_array((np.ones(len(links), np.float32), (links, streets.road_class)))


def prior_factors(
    streets: Streets, built_up: Floats, drives: RoutedTrips, hours_with_trips: Sequence[int]
) -> TrafficFactors:
    """Returns the typical factors, rescaled so that the hours with trips average 1."""
    week = np.array(TYPICAL_WEEK)
    mean = stats.gmean(week[hours_with_trips])
    by_link = mean * blended_factors(streets, built_up, BUILT_UP_FACTORS)
    # Roads that flow freely in the hours with trips have no traffic to lose at night.
    free_flow = stats.gmean(drives.free_s.sum(axis=1) / drives.actual_s)
    by_hour = np.maximum(week / mean, min(free_flow, 1))
    by_hour[hours_with_trips] = week[hours_with_trips] / mean
    return TrafficFactors(np.where(is_of_class(streets, "ferry"), 1, by_link), by_hour)
