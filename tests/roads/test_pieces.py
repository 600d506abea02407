"""OpenStreetMap ids as pieces of road. In a drawn town, a node's id is its letter's code."""

import numpy as np
import pytest

from shunlu.roads.pieces import PieceIndex
from tests.towns import draw

PICTURE = """
    a--b--c--d--e--f
       |     |  |  |
       g--h--i  j--k
"""
WAYS = {"abcde": {}, "bghid": {}, "efkje": {"oneway": "yes"}}
TOWN = draw(PICTURE, ways=WAYS)
STREETS = TOWN.roads.streets
INDEX = PieceIndex(STREETS)


def named(pieces):
    ends = ([piece // 2, piece // 2 + 1][:: -1 if piece % 2 else 1] for piece in pieces.tolist())
    return sorted("".join(map(chr, STREETS.node_id[points])) for points in ends)


def of_pairs(*pairs, index=INDEX):
    return index.of_node_pairs(*np.array([[ord(a), ord(b)] for a, b in pairs]).T)


@pytest.mark.parametrize(
    ("pair", "pieces"),
    [
        ("bc", "bc"),
        ("cb", "cb"),
        ("ab", "ab"),
        ("gi", "gh hi"),
        ("ae", "ab bc cd de"),  # It spans three links.
        ("ea", "ba cb dc ed"),
        ("bd", "bc cd"),  # The other way has three nodes between them.
        ("je", "je"),
        ("ek", "ef fk"),
        ("fe", ""),  # It is against the flow, and does not name the rest of the loop.
        ("ag", ""),  # They are on different ways.
        ("ee", ""),
        ("az", ""),
    ],
)
def test_a_node_pair_names_a_stretch_of_one_way(pair, pieces):
    assert named(of_pairs(pair).pieces) == pieces.split()


def test_each_piece_comes_with_its_row():
    assert of_pairs("hg", "az", "ac", "bc").rows.tolist() == [0, 2, 2, 3]


@pytest.mark.parametrize(
    ("way_id", "is_backward", "pieces"),
    [(1, 0, "ab bc cd de"), (2, 1, "di gb hg ih"), (3, 1, ""), (4, 0, "")],
)
def test_a_way_names_its_pieces_in_one_direction(way_id, is_backward, pieces):
    found = INDEX.of_ways(np.array([way_id]), np.array([is_backward]))
    assert named(found.pieces) == pieces.split()


def live(**speeds_kmh):
    found = of_pairs(*speeds_kmh)
    return INDEX.live_speeds(found.pieces, np.float32(list(speeds_kmh.values()))[found.rows])


def test_a_segment_sums_its_pieces_and_the_last_speed_wins():
    # Of the link's 400 m, bg takes 100 m at 10 m/s, and gh 100 m at 5 m/s.
    speeds = live(bh=36, gh=18)
    assert speeds.measured_s == pytest.approx([30], abs=0.01)
    assert speeds.measured_share == pytest.approx([0.5], abs=1e-3)
    (segment,) = speeds.segments
    assert (STREETS.way_id[segment // 2], segment % 2) == (2, 0)


def test_one_closed_piece_closes_its_segment_in_that_direction():
    speeds = live(dc=36, cb=0, bd=36)
    assert speeds.measured_s == pytest.approx([20, np.inf], abs=0.01)
    assert speeds.measured_share.tolist() == [1, 1]
    assert (speeds.segments % 2).tolist() == [0, 1]


def test_nan_takes_a_live_speed_away():
    assert live(bd=0, bc=np.nan).measured_share == pytest.approx([0.5], abs=1e-3)
    assert live(bc=0, bd=np.nan) is None


def test_a_pair_does_not_span_a_gap_in_its_way():
    streets = vars(STREETS) | {"start_junction": np.arange(len(STREETS.speed_kmh))}
    broken = PieceIndex(type(STREETS)(**streets))
    assert of_pairs("ac", "bd", index=broken).rows.tolist() == [1, 1]
