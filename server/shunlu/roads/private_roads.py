"""Finds what lies behind gates and restricted roads, from the network's connected components.

A route may not return to a public road once it has entered one that is `ends_only`. So a street
that only such a road leads to has to be `ends_only` as well, or no route could reach it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from shunlu.roads.links import Indices, Links, Mask, components, either, where
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M
from shunlu.roads.restrictions import Run
from shunlu.roads.spans import spans
from shunlu.roads.streets import ROAD_CLASSES
from shunlu_kernels.earth import Floats, to_space

# As in cpp/roads/drivable.cpp.
_LARGE_ISLAND_SEGMENTS = 1000
_SAMPLE_SPACING_M = 50
_PIECES_A_BATCH = 2_000_000


class PrivateDrives(NamedTuple):
    """Says which private service roads and tracks are needed, and where a car stops on them."""

    # By way: whether it stays, and whether all of it is a private drive or lies behind one.
    is_kept: Mask
    is_behind: Mask
    # By node: whether it is on or behind a private drive, and out of reach of the streets.
    is_remote: Mask
    # The last nodes within reach of a street, before remote ones.
    cuts: Indices


def private_drives(links: Links) -> PrivateDrives:
    """Keeps the private drives that lead further than the snapping radius from any street.

    The others are driveways and car parks, which would only draw doors away from the street.
    """
    extract = links.extract
    is_private = links.of_segments("is_private_drive", np.bool_)
    is_kept = np.ones(len(extract.way_id), np.bool_)
    is_kept[links.way[either(is_private) & ~either(links.is_open & ~is_private)]] = False
    is_remote, is_near = np.zeros((2, len(extract.node_id)), np.bool_)

    is_core, is_attached = _core(links, ~is_private, ())
    is_street = either(is_core)
    is_behind = either(is_attached) & ~is_street
    is_near[links.shape_node[links.of_shape_points(is_behind)]] = True
    nodes = where(is_near)
    samples = _samples(links, is_street & links.of_links("may_stop", np.bool_))
    is_remote[nodes[_is_out_of_reach(to_space(extract.lat_lng[nodes]), samples)]] = True
    is_near &= ~is_remote

    behind = where(is_behind)
    starts, ends = links.start_node[2 * behind], links.end_node[2 * behind]
    estate = components(starts, ends, len(extract.node_id), "weak")[starts]
    is_needed = np.isin(estate, estate[any_point(links, is_remote)[behind]])
    is_kept[links.way[behind[is_needed]]] = True

    this, following = links.shape_node[:-1], links.shape_node[1:]
    in_one_link = np.ones(len(this), np.bool_)
    in_one_link[links.shape_starts[1:-1] - 1] = False
    cuts = [
        a[in_one_link & is_near[a] & is_remote[b]]
        for a, b in ((this, following), (following, this))
    ]
    is_way_behind = np.zeros_like(is_kept)
    is_way_behind[links.way[is_behind]] = True
    is_way_behind[links.way[is_street]] = False
    return PrivateDrives(is_kept, is_way_behind, is_remote, np.concatenate(cuts))


def closed_to_through_traffic(links: Links, is_ferry: Mask) -> Mask:
    """Finds the segments that their own tags or a gate leave to the ends of a route."""
    is_at_quay = _ferry_terminals(links, is_ferry)[links.end_node]
    # Whoever drives to or from a ferry is a customer of its terminal.
    is_restricted, ends_at_gate = (
        of("ends_only", np.bool_) & ~(of("is_for_customers", np.bool_) & is_at_quay)
        for of in (links.of_segments, links.of_end_nodes)
    )
    is_closed: Mask = is_restricted | _at_private_gate(links, ends_at_gate)
    return is_closed


def _ferry_terminals(links: Links, is_ferry: Mask) -> Mask:
    """Finds the nodes that service roads and roads for customers join to a ferry."""
    is_service = links.of_links("road_class", np.uint8) == ROAD_CLASSES.index("service")
    lanes = 2 * where(is_service | either(links.of_segments("is_for_customers", np.bool_)))
    count = len(links.extract.node_id)
    terminal = components(links.start_node[lanes], links.end_node[lanes], count, "weak")
    return np.isin(terminal, terminal[links.end_node[np.repeat(is_ferry, 2)]])


def _at_private_gate(links: Links, ends_at_gate: Mask) -> Mask:
    """Finds the segments of the links that meet at a private gate.

    With the gate shut such a link is a dead end, so no through route loses it. Where a side road
    leaves a main road, a gate on the junction itself is a slip, and belongs to the side road.
    """
    extract, local = links.extract, ROAD_CLASSES.index("local")
    is_side_way = np.array([r.road_class >= local for r in extract.way_rules])[extract.rules_of_way]
    has_side_road = np.zeros(len(extract.node_id), np.bool_)
    has_side_road[extract.node_of_point[is_side_way[extract.way_of_point]]] = True
    is_main = np.repeat(~is_side_way[links.way], 2)
    main_arms = np.bincount(links.end_node[is_main], minlength=len(extract.node_id))
    goes_past = is_main & (has_side_road & (main_arms >= 2))[links.end_node]
    return np.repeat(either(ends_at_gate & ~goes_past), 2) & links.is_open


def enclosed(links: Links, ends_only: Mask, forbidden: Iterable[Run]) -> Mask:
    """Finds the public segments that a car cannot both reach and leave on public roads."""
    if not ends_only.any():
        return np.zeros_like(ends_only)
    is_core, is_attached = _core(links, ~ends_only, forbidden)
    return is_attached & ~is_core & ~ends_only


def any_point(links: Links, by_node: Mask) -> Mask:
    """Tells for each link whether any of its nodes is marked."""
    return np.logical_or.reduceat(by_node[links.shape_node], links.shape_starts[:-1])


def _core(links: Links, is_public: Mask, forbidden: Iterable[Run]) -> tuple[Mask, Mask]:
    """Returns the public core of each drivable component, and those components, by segment.

    A core is the largest part in which every segment leads to every other on public roads.
    """
    count = len(links.is_open)
    before, after = links.turns(where(links.is_open))
    is_allowed = np.isfinite(links.end_delays_s())[before] | (after == before ^ 1)
    banned = np.array([run for run in forbidden if len(run) == 2], np.int64).reshape(-1, 2)
    suspects = where(np.isin(before, banned[:, 0], kind="table"))
    codes = before[suspects].astype(np.int64) * count + after[suspects]
    is_allowed[suspects[np.isin(codes, banned @ (count, 1))]] = False
    whole = components(before[is_allowed], after[is_allowed], count, "strong")
    is_allowed &= is_public[before] & is_public[after]
    part = components(before[is_allowed], after[is_allowed], count, "strong")

    whole_sizes, part_size = np.bincount(whole), np.bincount(part)[part]
    is_drivable = links.is_open & (
        whole_sizes[whole] >= min(whole_sizes.max(), _LARGE_ISLAND_SEGMENTS)
    )
    # A part's size, and its number to break a tie.
    rank = np.where(is_public & is_drivable & (part_size > 1), part_size * count + part, -1)
    best = np.zeros(len(whole_sizes), np.int64)
    np.maximum.at(best, whole, rank)
    return rank == best[whole], is_drivable


def _samples(links: Links, is_chosen: Mask) -> Iterator[Floats]:
    """Yields points in space along the chosen links, in batches."""
    is_first = links.of_shape_points(is_chosen)
    is_first[links.shape_starts[1:] - 1] = False
    pieces = where(is_first)
    for start in range(0, len(pieces), _PIECES_A_BATCH):
        batch = pieces[start : start + _PIECES_A_BATCH]
        a, b = (to_space(links.extract.lat_lng[links.shape_node[batch + end]]) for end in (0, 1))
        counts = (np.linalg.norm(b - a, axis=1) // _SAMPLE_SPACING_M).astype(np.int32) + 1
        piece = np.repeat(np.arange(len(batch)), counts)
        share = (spans(np.zeros_like(counts), counts, np.int32) + 0.5) / counts[piece]
        yield a[piece] + share[:, None] * (b - a)[piece]


def _is_out_of_reach(points: Floats, samples: Iterable[Floats]) -> Mask:
    is_far = np.ones(len(points), np.bool_)
    for batch in samples:
        tree = KDTree(batch, leafsize=64, balanced_tree=False, compact_nodes=False)
        apart_m, _ = tree.query(points[is_far], distance_upper_bound=DEFAULT_SNAP_RADIUS_M)
        is_far[is_far] = np.isinf(apart_m)
    return is_far
