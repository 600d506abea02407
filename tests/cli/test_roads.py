import csv
import re
import shlex
from pathlib import Path

import osmium
import pytest

from shunlu.geo import Datum
from shunlu.roads.traffic import BUILT_UP_FACTORS, OPEN_ROAD_FACTOR, TYPICAL_WEEK
from tests.cli.run import shunlu
from tests.towns import draw, rebuilt

DOCS = Path(__file__).parents[2] / "docs" / "roads.md"
PLACES = "origin_lat,origin_lng,destination_lat,destination_lng"
MONDAY_8, MONDAY_22, SUNDAY_3 = "2024-01-01 08:00", "2024-01-01 22:00", "2024-01-07 03:00"


@pytest.fixture(scope="module")
def town():
    """Ways 1, 2 and 3, of 1 km and 100 s each."""
    return draw("a--b--c--d", ways={"ab": {}, "bc": {}, "cd": {}}, metres_per_edge=1000)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(town, names, datum=Datum.WGS84):
    points = (datum.from_wgs84(town.at(name).lat, town.at(name).lng) for name in names)
    return ",".join(f"{lat},{lng}" for lat, lng in points)


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def succeed(*arguments):
    out, error = shunlu(*arguments)
    assert not error
    return out


def route(roads, *lines, flags=()):
    pairs = write("pairs.csv", *lines)
    out = succeed("roads", "route", pairs, "--roads", roads, "--out", "routes.csv", *flags)
    return out, list(csv.DictReader(Path("routes.csv").read_text().splitlines()))


def durations_s(town, roads, ends, *times, flags=()):
    lines = (f"{cells(town, ends)},{time}" for time in times)
    _, rows = route(roads, f"{PLACES},departure_time", *lines, flags=flags)
    return [float(row["duration_s"]) for row in rows]


def finished_trips(town, datum=Datum.WGS84):
    """Every edge takes 5 minutes on Monday at 8, and 2 minutes at 22."""
    trips = (
        f"{cells(town, ends, datum)},2024-01-01 {hour}:00,2024-01-01 {hour}:{minutes * edges:02}"
        for hour, minutes in (("08", 5), ("22", 2))
        for ends, edges in (("ab", 1), ("db", 2), ("ad", 3))
    )
    return f"{PLACES},departure_time,arrival_time", *[*trips] * 100


def calibrate(roads, *arguments, out="real"):
    return shunlu("roads", "calibrate", *arguments, "--roads", roads, "--out", out)


@pytest.mark.parametrize(
    ("flags", "words", "factor"),
    [
        ([], "typical times, Africa/Libreville", OPEN_ROAD_FACTOR * TYPICAL_WEEK[8]),
        (["--free-flow", "--timezone", "Asia/Tokyo"], "free-flow times, Asia/Tokyo", 1),
    ],
)
def test_build(town, flags, words, factor):
    out = succeed("roads", "build", town.osm_file, "--out", "maps/roads", *flags)
    assert out == f"Wrote maps/roads: 6 directed segments, {words}.\n"
    assert durations_s(town, "maps/roads", "ad", MONDAY_8) == pytest.approx(
        [300 * factor], abs=0.02
    )


def test_build_says_what_it_left_out():
    town = draw(
        "a--b--c  d--e",
        ways={"ab": {}, "bc": {}, "de": {}, "cd": {"highway": "footway"}},
        restrictions=[
            ("ab", "b", "ab", {"restriction": "no_u_turn"}),
            ("ab", "b", "de", {"restriction": "no_left_turn"}),
            ("bc", "b", "bc", {"restriction:conditional": "no_u_turn @ (Su)"}),
        ],
    )
    assert succeed("roads", "build", town.osm_file, "--out", "roads").splitlines()[1:] == [
        "  Turn restrictions applied: 2",
        "  Of those, timed ones that are taken as always in force: 1",
        "  Turn restrictions that describe no drive on this map: 1",
        "  Footways, tracks and other ways that are not for cars: 1",
        "  Segments cut off from the network, and left out: 2",
    ]


def test_build_names_a_bad_map():
    error = shunlu("roads", "build", write("map.osm.pbf"), "--out", "roads").error
    assert error == "shunlu: map.osm.pbf is empty."


def test_route_keeps_every_row_and_names_each_fault(town):
    good, a = cells(town, "ad"), cells(town, "a")
    out, rows = route(
        town.folder,
        f"id,{PLACES},origin_heading_deg,departure_time",
        f"007,{good}",
        f"12e3,10.0,0.01,{a}",
        f"c,{a},0,0",
        f"d,{a},inf,10",
        f"e,{a},,",
        f"f,{good},,0001-01-01T00:00:00Z",
        f"g,{a},{a}",
        f"h,{cells(town, 'ba')},90",
    )
    assert [row["id"] for row in rows] == ["007", "12e3", *"cdefgh"]
    assert [row["error"].partition(":")[0] for row in rows] == [
        *("", "OFF_ROAD", "MISSING_PLACE", "BAD_VALUE", "MISSING_VALUE", "BAD_VALUE", "", "")
    ]
    assert "swapped" in rows[1]["error"]
    assert {row["duration_s"] + row["distance_m"] for row in rows[1:6]} == {""}
    answers = [float(rows[n][name]) for n in (0, 6, 7) for name in ("duration_s", "distance_m")]
    # The last drives on to d, and turns round there in 27.49 s.
    assert answers == pytest.approx([300, 3000, 0, 0, 527.49, 5000], abs=0.02)
    assert "Set aside 5 of 8 rows" in out
    assert "3 of 8 pairs have a route" in out


def test_route_with_no_rows(town):
    assert route(town.folder, PLACES)[1] == []


def test_route_takes_the_users_columns_and_settings(town):
    off_road = town.at("a", north_m=300)
    lines = "y,x,End Latitude,End Lon", f"{off_road.lat},{off_road.lng},{cells(town, 'b')}"
    flags = ["--column", "origin_lat=y", "--column", "origin_lng=x"]
    assert route(town.folder, *lines, flags=flags)[1][0]["error"].startswith("OFF_ROAD")
    flags += ["--config", write("wide.toml", "[matching]", "snap_radius_m = 400")]
    assert route(town.folder, *lines, flags=flags)[1][0]["distance_m"] == "1000.0"


def test_a_column_named_for_one_file_wins_over_one_named_for_all(town):
    lines = f"{PLACES},z", f"{cells(town, 'ab')},{town.at('c').lng}"
    flags = ["--column", "pairs.destination_lng=z", "--column", "destination_lng=destination_lng"]
    assert route(town.folder, *lines, flags=flags)[1][0]["distance_m"] == "2000.0"


def test_one_unreachable_order_among_1000_costs_only_itself(town):
    orders = [f"{cells(town, 'bc')},{MONDAY_8}"] * 999
    orders.insert(500, f"{cells(town, 'b')},1.0,10.0,{MONDAY_8}")
    header = f"{PLACES},departure_time"
    write("orders.csv", header, *orders)
    write("trips.csv", header, f"{cells(town, 'ad')},{MONDAY_8}")
    files = "--orders", "orders.csv", "--trips", "trips.csv", "--out", "matches.csv"
    out = succeed("match", "--roads", town.folder, *files)
    assert "1 OFF_ROAD, such as orders.csv, row 502: dropoff" in out
    assert "among 999 orders" in out


def test_calibrate_gives_routes_the_times_of_their_hour(town):
    dirt = (
        f"{cells(town, 'ab')},{MONDAY_22},{MONDAY_8}",
        f"{cells(town, 'aa')},{MONDAY_8},2024-01-01 08:10",
        f"0,0,0,0,{MONDAY_8},2024-01-01 08:10",
    )
    out, error = calibrate(town.folder, write("trips.csv", *finished_trips(town), *dirt))
    assert not error
    for words in ("1 BAD_DURATION", "1 EMPTY_RIDE", "1 MISSING_PLACE", "on 120 test trips"):
        assert words in out
    assert "Trained on 480 trips in 2 of the week's 168 hours" in out
    errors_s = dict(re.findall(r"  (\w[\w ]+\w) +(\d+) \(\d+ to \d+\) s", out))
    assert int(errors_s["calibrated"]) < 10 < 100 < int(errors_s["one factor"])
    assert "Serve the new roads." in out

    # A pair with no time lies between: √(900 × 360). The night follows the typical week from there.
    night_s = 569 * TYPICAL_WEEK[6 * 24 + 3] / (TYPICAL_WEEK[8] * TYPICAL_WEEK[22]) ** 0.5
    times = MONDAY_8, MONDAY_22, SUNDAY_3, ""
    assert durations_s(town, "real", "ad", *times) == pytest.approx(
        [900, 360, night_s, 569], rel=0.03
    )
    in_tokyo = durations_s(town, "real", "ad", "2024-01-01 17:00", flags=["--timezone", "Japan"])
    assert in_tokyo == pytest.approx([900], rel=0.03)


def test_calibrate_says_when_it_gains_nothing(town):
    # The free-flow times are right already: three edges take five minutes.
    trips = [f"{cells(town, 'ad')},{MONDAY_8},2024-01-01 08:05"] * 100
    header = f"{PLACES},departure_time,arrival_time"
    assert "no clear gain" in calibrate(town.folder, write("trips.csv", header, *trips)).out


def test_calibrate_says_when_it_makes_the_roads_worse(town):
    # The free-flow times are right, and no factor can mend two given speeds that err both ways.
    trips = [f"{cells(town, ends)},{MONDAY_8},2024-01-01 08:01:40" for ends in ("ab", "cd")] * 50
    write("trips.csv", f"{PLACES},departure_time,arrival_time", *trips)
    write("speeds.csv", "way_id,speed_kmh", "1,9", "3,72")
    arguments = "trips.csv", "--speeds", "speeds.csv"
    out, error = calibrate(town.folder, *arguments, out="new")
    assert ("clearly worse" in out, error) == (True, "")
    assert durations_s(town, "new", "ab", "") == pytest.approx([400], rel=0.01)

    # They replace no roads that a server may be reading.
    succeed("roads", "build", town.osm_file, "--out", "real", "--free-flow")
    for roads in (town.folder, "real"):
        assert "real keeps its roads" in calibrate(roads, *arguments).error
        assert durations_s(town, "real", "ab", "") == pytest.approx([100], rel=0.01)


def test_calibrate_follows_the_datum_setting(town, monkeypatch):
    monkeypatch.setenv("SHUNLU_DATUM", "bd09")
    out, error = calibrate(town.folder, write("trips.csv", *finished_trips(town, Datum.BD09)))
    assert not error
    assert "Set aside" not in out


def test_speeds_alone_replace_those_of_their_ways_in_place(town):
    succeed("roads", "build", town.osm_file, "--out", "real")
    speeds = ["1,18,", "2,72,forward", "2,24,Forward", "3,0,", "3,50,north", "99,50,"]
    out, error = calibrate(
        "real", "--speeds", write("s.csv", "way_id,speed_kmh,direction", *speeds)
    )
    assert not error
    for words in ("2 BAD_VALUE", "1 UNKNOWN_WAY", "3 segments have a given speed"):
        assert words in out
    typical_s = 100 * OPEN_ROAD_FACTOR
    # Way 2 takes the mean of 50 s and 150 s.
    expected_s = {"ab": 200, "ba": 200, "bc": 100, "cb": typical_s, "cd": typical_s}
    real = rebuilt(town, Path("real"))
    assert {ends: real.route(*ends).duration_s for ends in expected_s} == pytest.approx(
        expected_s, abs=0.02
    )


@pytest.mark.parametrize(("speed_kmh", "given_s"), [(18, 200), (36, 100)])
def test_a_calibration_from_trips_keeps_the_speeds_given_earlier(town, speed_kmh, given_s):
    # 36 km/h is the way's own speed too.
    speeds = write("speeds.csv", "way_id,speed_kmh", f"1,{speed_kmh}")
    assert not calibrate(town.folder, "--speeds", speeds).error
    header = f"{PLACES},departure_time,arrival_time"
    trips = write("trips.csv", header, *[f"{cells(town, 'ac')},{MONDAY_8},2024-01-01 08:10"] * 100)
    for _ in range(2):
        assert not calibrate("real", trips).error
        times_s = [durations_s(town, "real", ends, MONDAY_8)[0] for ends in ("ab", "bc")]
        assert times_s == pytest.approx([given_s, 600 - given_s], rel=0.02)


def test_trips_explain_only_what_given_speeds_leave(town):
    header = f"{PLACES},departure_time,arrival_time"
    trips = write("trips.csv", header, *[f"{cells(town, 'ac')},{MONDAY_8},2024-01-01 08:10"] * 100)
    speeds = write("speeds.csv", "way_id,speed_kmh", "1,36")
    assert not calibrate(town.folder, trips, "--speeds", speeds).error
    # Of the 600 s, way 1 takes its given 100.
    times_s = [durations_s(town, "real", ends, MONDAY_8)[0] for ends in ("ab", "bc")]
    assert times_s == pytest.approx([100, 500], rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "out", "words"),
    [
        ([], "real", "Give a table of finished trips, or --speeds"),
        (["few.csv"], "real", "few.csv has 49 usable rows; it needs 50"),
        (["--speeds", "other.csv"], "real", "other.csv has no usable rows"),
        (["other.csv"], "real", "other.csv has no column origin_lat"),
        (["few.csv", "--column", "arrival=x"], "real", "arrival is none of ours"),
        (["few.csv"], ".", "which is not ours"),
    ],
)
def test_calibrate_refuses_and_writes_nothing(town, arguments, out, words):
    write("few.csv", *finished_trips(town)[:50])
    write("other.csv", "way_id,speed_kmh", "99,50")
    assert words in calibrate(town.folder, *arguments, out=out).error
    assert sorted(path.name for path in Path().iterdir()) == ["few.csv", "other.csv"]


def test_the_manuals_examples(town):
    manual = DOCS.read_text()
    with osmium.SimpleWriter("city.osm.pbf") as writer:
        for each in osmium.FileProcessor(town.osm_file):
            writer.add(each)
    write("pairs.csv", PLACES, cells(town, "ad"))
    write("finished.csv", *finished_trips(town))
    write("speeds.csv", "way_id,speed_kmh", "1,18")
    commands = re.findall(r"^    shunlu (.*)", manual, re.MULTILINE)
    assert len(commands) == 4
    for command in commands:
        assert "Wrote" in succeed(*shlex.split(command))
    assert " | ".join(f"{factor:.2f}" for factor in BUILT_UP_FACTORS.values()) in manual
