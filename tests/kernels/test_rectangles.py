import h3
import numpy as np
import pytest

from shunlu._native import SnappedPoint
from shunlu.matching.cells import Cells, cell_of
from shunlu_kernels.earth import to_space
from shunlu_kernels.rectangles import cells_under, expand_lines

PENTAGON = h3.cell_to_latlng(h3.get_pentagons(7)[0])

# The stops, the margin in metres, and how many degrees round the stops to try.
ROUTES = {
    "across the 180th meridian": ([(-16.8, 179.95), (-16.7, -179.95)], 5000, 0.3),
    "smaller than a cell": ([(30.25, 120.15), (30.2501, 120.1501)], 20, 0.0003),
    "1,000 km": ([(39.9, 116.4), (31.2, 121.5)], 100_000, 4),
    "through a pentagon": ([PENTAGON, (PENTAGON[0] + 0.01, PENTAGON[1])], 3000, 0.06),
    "by the pole": ([(89.9, 0), (89.9, 90)], 10_000, 60),
    "a round trip with stops": (
        [(52.5, 13.4), (52.55, 13.5), (52.45, 13.5), (52.5, 13.4)],
        900,
        0.1,
    ),
}


def places_around(stops, degrees, count=4000):
    rng = np.random.default_rng(0)
    places = np.array(stops)[rng.integers(len(stops), size=count)]
    places += rng.uniform(-degrees, degrees, (count, 2)) * rng.random((count, 2))
    return np.column_stack([places[:, 0].clip(-90, 90), (places[:, 1] + 180) % 360 - 180])


def apart_m(a, b):
    return np.linalg.norm(a - b, axis=-1)


def inside(rectangles, points):
    return cells_under(rectangles, np.column_stack([points, np.zeros(len(points))]))


@pytest.mark.parametrize(("stops", "margin_m", "degrees"), ROUTES.values(), ids=ROUTES)
def test_the_cover_holds_every_place_in_reach_and_not_the_globe(stops, margin_m, degrees):
    places, ends = places_around(stops, degrees), to_space(np.array(stops, float))
    points, lines = to_space(places)[:, None], ends[1:] - ends[:-1]
    shares = (((points - ends[:-1]) * lines).sum(axis=2) / (lines**2).sum(axis=1)).clip(0, 1)
    in_reach = apart_m(points, ends[:-1] + shares[..., None] * lines).min(axis=1) <= margin_m
    assert 100 < in_reach.sum() < len(places) - 100

    rectangles = expand_lines(ends[:-1], ends[1:], float(margin_m))
    assert inside(rectangles, points[:, 0])[in_reach].all()

    cells = Cells()
    numbers = np.array([cells.number(cell_of(SnappedPoint(*place))) for place in places])
    lat, lng = stops[0]
    elsewhere = [
        cells.number(cell_of(SnappedPoint(*place)))
        for place in ((-lat, lng - 180), (lat - 20, lng), (0, 0))
    ]
    covered = cells.under([rectangles])
    assert covered[numbers[in_reach]].all()
    assert not covered[elsewhere].any()


@pytest.mark.parametrize("centre", [PENTAGON, (0, 180), (90, 0), (30.25, 120.15)])
def test_a_single_point_covers_its_own_cell_even_from_a_corner(centre):
    for cell in h3.grid_disk(h3.latlng_to_cell(*centre, 7), 1):
        for corner in h3.cell_to_boundary(cell):
            cells, point = Cells(), to_space(np.array([corner]))
            cells.number(h3.str_to_int(cell))
            assert cells.under([expand_lines(point, point, 0.0)]).tolist() == [True]


def test_a_line_gets_its_margin_all_round_and_a_point_becomes_a_disc():
    starts, ends = (
        np.array([(0, 0, 0), (0, 900, 0)], float),
        np.array([(600, 0, 0), (0, 900, 0)], float),
    )
    rectangles = expand_lines(starts, ends, 100.0)
    held = np.array([(-99, 99, 0), (699, -99, 0), (70, 970, 0)], float)
    missed = np.array([(-101, 0, 0), (300, 101, 0), (72, 972, 0)], float)
    assert inside(rectangles, held).all()
    assert not inside(rectangles, missed).any()
