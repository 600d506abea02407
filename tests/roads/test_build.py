import bz2
import gzip
import re

import osmium
import pytest

from shunlu.errors import InvalidInput
from shunlu.roads import osm
from shunlu.roads.build import STAGES, build_roads
from shunlu.roads.network import Roads
from shunlu.roads.notes import Note
from shunlu.roads.traffic import OPEN_ROAD_FACTOR, TYPICAL_WEEK
from tests.towns import draw, rebuilt

BLOCK = """
    a--b--c--d--e
    |           |
    f-----------g
"""


@pytest.fixture(scope="module")
def town():
    return draw(BLOCK, ways={"abcde": {}, "afge": {}})


def edited(town, tmp_path, edit):
    (tmp_path / "edited.osm").write_text(edit(town.osm_file.read_text()))
    return tmp_path / "edited.osm"


def with_geometry(text):
    """Moves each node's location into its ways."""
    for id, location in re.findall('<node id="(.*?)" (.*?) />', text):
        text = text.replace(f'<nd ref="{id}"', f'<nd ref="{id}" {location}')
    bounds = '<bounds minlat="0" minlon="10" maxlat="1" maxlon="11"/>'
    return re.sub("(<way .*?>)", rf"\1{bounds}", re.sub("<node .*?>", "", text))


def test_no_road_is_drawn_across_a_missing_node(town, tmp_path):
    map_file = edited(town, tmp_path, lambda text: re.sub(f'<node id="{ord("c")}".*?>', "", text))
    report = build_roads(map_file, tmp_path / "roads", free_flow=True)
    assert report.missing_nodes == 1
    # b a f g e d
    assert rebuilt(town, tmp_path / "roads").route("b", "d").distance_m == pytest.approx(800, abs=1)


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda t: re.sub(r'(id|ref)="', r'\1="-', t), id="an editor's negative ids"),
        pytest.param(lambda t: re.sub("(<node.*?)(<way.*way>)", r"\2\1", t), id="ways first"),
        pytest.param(lambda t: re.sub("(<nd .*?>)", r"\1\1", t), id="repeated nodes"),
        pytest.param(
            lambda t: t.replace(
                "<way ", '<way id="9"><tag k="highway" v="primary"/></way><way ', 1
            ),
            id="a way with no nodes",
        ),
        pytest.param(
            lambda t: re.sub("(<node .*?>)(<node .*?>)", r"\2\1", t), id="nodes out of order"
        ),
        pytest.param(lambda t: re.sub("(<node.*way>)", r"\1\1", t), id="everything twice"),
        pytest.param(lambda t: t.replace("</osm>", "<remark>Hello</remark></osm>"), id="a remark"),
        pytest.param(lambda t: with_geometry(t), id="Overpass's out geom"),
    ],
)
def test_untidy_files(town, tmp_path, edit):
    map_file = edited(town, tmp_path, edit)
    assert map_file.read_text() != town.osm_file.read_text()
    build_roads(map_file, tmp_path / "roads", free_flow=True)
    assert rebuilt(town, tmp_path / "roads").route("b", "d") == pytest.approx((20, 200), abs=0.02)


def as_pbf(town, tmp_path):
    with osmium.SimpleWriter(tmp_path / "whole.osm.pbf") as writer:
        for each in osmium.FileProcessor(town.osm_file):
            writer.add(each)
    return (tmp_path / "whole.osm.pbf").read_bytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map", lambda xml, pbf: xml),
        ("map", lambda xml, pbf: pbf),
        ("map.osm", lambda xml, pbf: pbf),
        ("map.osm.pbf", lambda xml, pbf: xml),
        ("map.osm.gz", lambda xml, pbf: gzip.compress(xml)),
        ("map.osm.gz", lambda xml, pbf: xml),
        ("map", lambda xml, pbf: bz2.compress(xml)),
        ("map.xml", lambda xml, pbf: xml.decode().encode("utf-16")),
    ],
)
def test_a_file_is_known_by_its_content(town, tmp_path, name, content):
    (tmp_path / name).write_bytes(content(town.osm_file.read_bytes(), as_pbf(town, tmp_path)))
    build_roads(tmp_path / name, tmp_path / "roads", free_flow=True)
    assert rebuilt(town, tmp_path / "roads").route("b", "d") == pytest.approx((20, 200), abs=0.02)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
@pytest.mark.parametrize(
    ("deleted", "expected"),
    [
        pytest.param('<relation id="1"', (20, 200), id="straight on"),
        pytest.param('<way id="1"', (10, 100), id="from b, the nearest road"),
        # Two right angles of 3.75 s, and a U-turn of 27.5 s at d.
        pytest.param(f'<node id="{ord("e")}"', (75, 400), id="a b d b c"),
    ],
)
def test_what_an_editor_deleted_is_gone(tmp_path, pack, deleted, expected):
    ban = ("ab", "b", "bc", {"restriction": "no_straight_on"})
    ways = {"ab": {}, "bc": {}, "bdec": {}}
    town = draw("a--b--c\n   |  |\n   d--e", ways=ways, restrictions=[ban])
    assert town.route("a", "c").distance_m == pytest.approx(400, abs=1)
    text = town.osm_file.read_text().replace(deleted, f"{deleted} action='delete'")
    (tmp_path / "map").write_bytes(pack(text.encode()))
    report = build_roads(tmp_path / "map", tmp_path / "roads", free_flow=True)
    assert report.notes[Note.DELETED] == 1
    drive = rebuilt(town, tmp_path / "roads").route("a", "c")
    assert drive == pytest.approx(expected, abs=0.1)


def test_a_restriction_holds_on_ways_that_the_file_repeats(tmp_path):
    ban = ("ab", "b", "bc", {"restriction": "no_straight_on"})
    ways = {"ab": {}, "bc": {}, "bdec": {}}
    town = draw("a--b--c\n   |  |\n   d--e", ways=ways, restrictions=[ban])
    map_file = edited(town, tmp_path, lambda text: re.sub("(<way.*relation>)", r"\1\1", text))
    report = build_roads(map_file, tmp_path / "roads", free_flow=True)
    assert (report.notes[Note.DUPLICATE], report.restrictions_applied) == (4, 1)
    assert rebuilt(town, tmp_path / "roads").route("a", "c").distance_m == pytest.approx(400, abs=1)


def test_a_history_file_is_known_by_its_header(town, tmp_path):
    with osmium.SimpleWriter(tmp_path / "old.osh.pbf") as writer:
        for each in osmium.FileProcessor(town.osm_file):
            writer.add(each)
    with pytest.raises(InvalidInput, match="history"):
        build_roads((tmp_path / "old.osh.pbf").rename(tmp_path / "map.pbf"), tmp_path / "roads")


@pytest.mark.parametrize("limit", [5, 7])
def test_a_map_past_the_limit_is_refused_before_its_nodes_are_read(tmp_path, monkeypatch, limit):
    # Three ways, and four links of two segments each.
    town = draw("a--b--c\n   |  |\n   d  e", ways={"abc": {}, "bd": {}, "ce": {}})
    stages = []
    monkeypatch.setattr(osm, "MAX_SEGMENTS", limit)
    with pytest.raises(InvalidInput, match=f"more than {limit} directed segments"):
        build_roads(town.osm_file, tmp_path / "roads", begin_stage=stages.append)
    assert stages[-1] == "Reading ways"

    stages.clear()
    monkeypatch.setattr(osm, "MAX_SEGMENTS", 8)
    build_roads(town.osm_file, tmp_path / "roads", begin_stage=stages.append)
    assert tuple(stages) == STAGES


def test_a_large_file_is_read_in_batches_and_through_a_filter(town, tmp_path, monkeypatch):
    monkeypatch.setattr(osm, "_FILTERED_FROM_BYTES", 0)
    monkeypatch.setattr(osm, "_NODES_A_BATCH", 2)
    build_roads(town.osm_file, tmp_path / "roads", free_flow=True)
    streets = Roads.load(tmp_path / "roads").streets
    assert streets.lat_lng.tolist() == town.roads.streets.lat_lng.tolist()


def adding(element):
    return lambda xml, pbf: xml.replace(b"</osm>", element.encode() + b"</osm>")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("map.osm", lambda xml, pbf: None, "no such file"),
        ("map.osm", lambda xml, pbf: b"", "is empty"),
        ("map.osm.pbf", lambda xml, pbf: b"", "is empty"),
        ("map.osm", lambda xml, pbf: xml[:-20], "cut short"),
        ("map.osm.pbf", lambda xml, pbf: pbf[:-20], "cut short"),
        ("map.osm.pbf", lambda xml, pbf: b"<html>Not found</html>", "not an .osm.pbf"),
        ("map.csv", lambda xml, pbf: b"lat,lng", "not an .osm.pbf"),
        ("map.osm.gz", lambda xml, pbf: gzip.compress(xml)[:-20], "cut short"),
        ("map.osm.bz2", lambda xml, pbf: bz2.compress(xml)[:-20], "cut short"),
        ("map.osm.pbf.gz", lambda xml, pbf: gzip.compress(pbf), "Unpack it"),
        ("map.zip", lambda xml, pbf: b"PK\x03\x04", "zip archive"),
        ("map", lambda xml, pbf: b'{"elements": []}', "is JSON"),
        ("map.osc", lambda xml, pbf: b'<osmChange version="0.6"/>', "change file"),
        ("map", adding("<remark> runtime error: Query timed out </remark>"), "Query timed out"),
        ("map", adding('<way id="9" version="1"/><way id="9" version="2"/>'), "versions of way 9"),
        ("map", adding('<way id="1"><tag k="highway" v="path"/></way>'), "versions of way 1"),
        ("map", adding('<relation id="1"><member><nd/></member></relation>'), "out geom"),
        ("map", adding('<node id="97" lat="1" lon="1"/>'), "versions of node 97"),
        ("map", lambda xml, pbf: re.sub(b'ref=".*?"', b'lat="1" lon="1"', xml), "without node ids"),
        ("map.osm", lambda xml, pbf: b'<osm version="0.6"/>', "no roads"),
        ("map.osm", lambda xml, pbf: xml.replace(b"residential", b"footway"), "no roads"),
        ("map.osm", lambda xml, pbf: xml.replace(b"residential", b"motorway"), "no roads"),
        ("map.osm", lambda xml, pbf: re.sub(b"<node.*?>", b"", xml), "no roads"),
    ],
)
def test_a_bad_map_is_named_and_nothing_is_written(town, tmp_path, name, content, words):
    if (data := content(town.osm_file.read_bytes(), as_pbf(town, tmp_path))) is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=f"{name}.*{words}") as caught:
        build_roads(tmp_path / name, tmp_path / "roads")
    assert caught.value.reason == "BAD_MAP"
    assert not (tmp_path / "roads").exists()


@pytest.mark.parametrize("lng", [30, 120], ids=["too slow", "too long"])
def test_a_way_through_a_misplaced_node_is_cut_off(tmp_path, lng):
    ways = {"abc": {}, "cxa": {"maxspeed": "5" if lng == 30 else "130"}}
    town = draw("a--b--c--x", ways=ways, lng=lng)
    text = re.sub(
        r'(id="120") lat="\S+" lon="\S+"', r'\1 lat="0" lon="0"', town.osm_file.read_text()
    )
    (tmp_path / "stray.osm").write_text(text)
    report = build_roads(tmp_path / "stray.osm", tmp_path / "roads", free_flow=True)
    assert (report.drivable_segments, report.cut_off_segments) == (2, 2)
    assert rebuilt(town, tmp_path / "roads").route("a", "c") == pytest.approx((20, 200), abs=0.1)


def test_typical_factors_slow_each_road_and_the_turns_out_of_it(tmp_path):
    ways = {"abc": {"highway": "primary_link"}, "bd": {"highway": "living_street"}}
    town = draw("a--b--c\n   |\n   d", ways=ways)
    build_roads(town.osm_file, tmp_path / "roads")
    expected_s = OPEN_ROAD_FACTOR * (10 + 3.75 + 10)
    assert Roads.load(tmp_path / "roads").manifest.hour_factors == list(TYPICAL_WEEK)
    assert rebuilt(town, tmp_path / "roads").route("a", "d") == pytest.approx(
        (expected_s, 200), abs=0.02
    )


@pytest.mark.parametrize(
    ("given", "zone"), [(None, "Africa/Libreville"), ("Europe/Berlin", "Europe/Berlin")]
)
def test_the_time_zone_is_looked_up_unless_given(town, tmp_path, given, zone):
    # The equator at 10 degrees east is in Gabon.
    build_roads(town.osm_file, tmp_path / "roads", timezone=given)
    assert Roads.load(tmp_path / "roads").zone.key == zone


@pytest.mark.parametrize("name", ["Berlin", "Europe", "UTC+8"])
def test_an_unknown_time_zone(town, tmp_path, name):
    with pytest.raises(InvalidInput, match=r"--timezone: .* is not a time zone"):
        build_roads(town.osm_file, tmp_path / "roads", timezone=name)
