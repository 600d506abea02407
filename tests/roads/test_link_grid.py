"""Kernel densities of streets whose true density is known."""

import numpy as np
import pytest

from shunlu.roads import link_grid
from shunlu.roads.link_grid import LinkGrid
from tests.roads.lattices import lattice, straight_links


def density_per_km2(streets):
    grid = LinkGrid(streets)
    return grid.density_per_km2(grid.length_m / 1000, 1000)


@pytest.mark.parametrize(("lat", "lng"), [(0, 0), (-33.9, 151.2), (69.6, 19), (-16.8, 180)])
def test_a_lattice_has_its_density_anywhere_on_earth(lat, lng):
    ends_m = lattice(block_m=200, blocks=40)
    is_inner = np.abs(ends_m).max(axis=(1, 2)) <= 1000
    # A square kilometre holds five streets each way.
    density = density_per_km2(straight_links(ends_m, lat, lng))
    assert density[is_inner] == pytest.approx(10, rel=0.01)


def test_a_lone_road_has_the_same_density_however_it_is_cut_into_links():
    whole = density_per_km2(straight_links([[(-50_000, 0), (50_000, 0)]]))
    cut = [[(x, 0), (x + 100, 0)] for x in range(-50_000, 50_000, 100)]
    assert whole == pytest.approx([density_per_km2(straight_links(cut)).mean()], rel=0.001)
    # A Gaussian of 0.707 km peaks at 1 / (0.707 √(2π)) = 0.564 a kilometre.
    assert whole == pytest.approx([0.564], rel=0.07)


def test_the_density_falls_smoothly_along_a_road_out_of_town():
    road = [[(x, 0), (x + 10, 0)] for x in range(0, 7000, 10)]
    density = density_per_km2(straight_links([*road, *lattice(100, 60)], 48, 11))[: len(road)]
    assert density[0] - density[-200] == pytest.approx(20, rel=0.02)
    # The town's 20 km/km² fall at most by a Gaussian's peak, 20 × 0.564 × 0.01 km, or 0.113.
    assert np.abs(np.diff(density)).max() == pytest.approx(0.113, rel=0.15)


def test_roads_far_away_change_nothing(monkeypatch):
    town = lattice(100, 10)
    alone = density_per_km2(straight_links(town, 48, 11))
    monkeypatch.setattr(link_grid, "_SAMPLES_A_BATCH", 37)
    others = [np.add(town, shift_m) for shift_m in [(-5000, 0), (300_000, -900_000)]]
    in_country = density_per_km2(straight_links(np.concatenate([*others, town]), 48, 11))
    assert in_country[-len(town) :] == pytest.approx(alone)


@pytest.mark.parametrize("lat", [0, 90, -90])
def test_each_wanted_link_is_shared_out_in_full(lat):
    grid = LinkGrid(straight_links([[(0, 0), (0, 0)]] * 3, lat))
    assert grid.shares(500, np.array([True, False, True])).sum(axis=1) == pytest.approx([1, 0, 1])
    assert grid.shares(500, np.zeros(3, bool)).nnz == 0
