import pytest

from shunlu.geo import decode_line
from shunlu.roads.build import build_roads
from tests.rpc.backend import order, polyline, refusal, serving, trip

# One published pair of coordinates, 550 m apart. A street runs 0.01 degrees north from it, over
# which the shift changes by less than 2 m.
WGS84, SOUTH = (39.911954, 116.377817), (39.913345, 116.384047)
NORTH = (SOUTH[0] + 0.01, SOUTH[1])
STREET = f"""<osm version="0.6">
  <node id="1" lat="{WGS84[0]}" lon="{WGS84[1]}"/>
  <node id="2" lat="{WGS84[0] + 0.01}" lon="{WGS84[1]}"/>
  <way id="1"><nd ref="1"/><nd ref="2"/><tag k="highway" v="residential"/></way>
</osm>"""


@pytest.fixture(scope="module")
def shared_backend(tmp_path_factory):
    home = tmp_path_factory.mktemp("beijing")
    (home / "street.osm").write_text(STREET)
    build_roads(home / "street.osm", home / "roads", timezone="Asia/Shanghai")
    flags = ["--roads", home / "roads", "--state", home / "state", "--datum", "gcj02"]
    with serving(*flags) as backend:
        yield backend


def ends(line):
    points = decode_line(line, 6, "").tolist()
    return [*points[0], *points[-1]]


def test_places_come_in_in_the_callers_datum(backend):
    backend.stored(order(SOUTH, NORTH))
    assert backend.match(trip(SOUTH, NORTH)).feasible_count == 1
    assert backend.table([SOUTH], [NORTH]).rows[0].legs[0].distance_m == pytest.approx(1110, abs=4)
    assert refusal(backend.match, trip(WGS84, NORTH)).reason == "OFF_ROAD"


def test_lines_go_out_in_the_callers_datum(backend):
    for answer in (backend.route(SOUTH, NORTH), backend.plan(trip(SOUTH, NORTH)).plan):
        assert ends(answer.route_polyline6) == pytest.approx([*SOUTH, *NORTH], abs=3e-5)


def test_what_is_stored_is_read_back_unshifted(backend):
    rider = backend.stored(order(SOUTH, NORTH, seats=1))
    assert backend.get(rider) == rider
    route = {"polyline": polyline([SOUTH, NORTH], 6), "precision": 6}
    driver = backend.stored(trip(SOUTH, NORTH, route=route))
    assert backend.get(driver).route == driver.route
