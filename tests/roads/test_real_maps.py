"""Maps by OpenStreetMap contributors. These tests skip without them."""

from collections import defaultdict
from itertools import groupby, pairwise

import numpy as np
import osmium

from benchmarks.roads.osrm_agreement import answers
from shunlu._native import SnapTo
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from tests.real_data import real_data


def built(name, tmp_path):
    map_file = real_data(f"maps/{name}.osm.pbf")
    report = build_roads(map_file, tmp_path / "roads", free_flow=True)
    return map_file, report, Roads.load(tmp_path / "roads")


def shape_of(streets, link):
    return streets.lat_lng[streets.shape_starts[link] : streets.shape_starts[link + 1]]


def test_clipped_harbin_has_no_road_across_a_gap(tmp_path):
    map_file, report, roads = built("harbin", tmp_path)
    assert report.timezone == "Asia/Shanghai"
    assert report.missing_nodes > 0
    neighbours = set()
    for way in osmium.FileProcessor(map_file).with_locations():
        if way.is_way():
            at = [(n.lat, n.lon) if n.location.valid() else None for n in way.nodes]
            neighbours.update(pairwise(at))
    for link in range(len(roads.streets.way_id)):
        assert neighbours.issuperset(pairwise(map(tuple, shape_of(roads.streets, link).tolist())))


def test_no_route_in_midtown_makes_a_banned_turn(tmp_path):
    map_file, report, roads = built("midtown-restrictions", tmp_path)
    # The file has 37, and a few of all its restrictions describe no drive.
    assert 30 < report.restrictions_conditional <= 37
    banned = set()
    for relation in osmium.FileProcessor(map_file, osmium.osm.RELATION):
        ways = defaultdict(list)
        for member in relation.members:
            ways[member.role] += [member.ref] if member.type == "w" else []
        run = (*ways["from"], *ways["via"], *ways["to"])
        kind = relation.tags.get("restriction") or relation.tags.get("restriction:conditional", "")
        if kind.startswith("no_") and "on_red" not in kind and len(set(run)) == len(run) > 1:
            banned.add(run)

    # From each road that begins a banned turn to each that ends one.
    streets = roads.streets
    middles = {
        way: roads.map.snap(*shape_of(streets, link)[:2].mean(axis=0), None, 0.1)
        for link, way in enumerate(streets.way_id.tolist())
    }
    tried = [run for run in banned if middles.get(run[0]) and middles.get(run[-1])]
    assert len(tried) > 50
    assert sum(len(run) > 2 for run in tried) > 10
    for start in tried:
        for end in tried:
            segments, _ = roads.map.steps(middles[start[0]], middles[end[-1]])
            # A car that turns round on a way drives it twice.
            drives = zip(streets.way_id[segments // 2].tolist(), segments % 2, strict=True)
            ways = tuple(way for (way, _), _ in groupby(drives))
            assert not banned & {ways[i : i + n] for i in range(len(ways)) for n in (2, 3, 4)}


def test_heidelberg_agrees_with_osrm(tmp_path):
    rows = np.loadtxt(real_data("osrm/heidelberg.csv"), delimiter=",", skiprows=1)
    ours = answers(built("heidelberg", tmp_path)[2], rows[:, :4], SnapTo.PREFER_STOP)
    errors = np.abs(ours / rows[:, 4:] - 1)
    median, tail = np.quantile(errors, [0.5, 0.9], axis=0, method="higher")
    assert (median <= 0.03).all()
    assert (tail <= 0.10).all()
