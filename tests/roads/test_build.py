import re

import osmium
import pytest

from shunlu.errors import InvalidInput
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.roads.traffic import TYPICAL_FACTORS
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
    ("name", "content", "words"),
    [
        ("map.osm", lambda xml, pbf: None, "no such file"),
        ("map.osm", lambda xml, pbf: b"", "is empty"),
        ("map.osm.pbf", lambda xml, pbf: b"", "is empty"),
        ("map.osm", lambda xml, pbf: xml[:-20], "cut short"),
        ("map.osm.pbf", lambda xml, pbf: pbf[:-20], "cut short"),
        ("map.osm.pbf", lambda xml, pbf: b"<html>Not found</html>", "not an .osm.pbf"),
        ("map.csv", lambda xml, pbf: b"lat,lng", "not an .osm.pbf"),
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


def test_typical_factors_slow_each_class_and_the_turns_out_of_it(tmp_path):
    ways = {"abc": {"highway": "primary_link"}, "bd": {"highway": "living_street"}}
    town = draw("a--b--c\n   |\n   d", ways=ways)
    build_roads(town.osm_file, tmp_path / "roads")
    expected_s = TYPICAL_FACTORS["primary"] * (10 + 3.75) + TYPICAL_FACTORS["local"] * 10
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
