import re
from html.parser import HTMLParser

import duckdb
import pytest

from shunlu.geo import Datum
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from tests.cli.market_tables import ORDERS, TRIPS, read, row, run_on_tables
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.real_data import real_data
from tests.towns import draw
from tests.walking_town import FOOTWAY, walking_town


@pytest.fixture
def match(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def match(orders, trips, *flags, headers=(ORDERS, TRIPS), out="matches.csv"):
        return run_on_tables(
            "match", "--out", out, *flags, orders=orders, trips=trips, headers=headers
        )

    return match


def test_an_id_reaches_the_terminal_escaped_and_the_file_as_it_is(match, tmp_path):
    id = "t\x1b[2J\nWrote"
    ran = match([row("o", "b", "d")], [row(id, "a", "e")] * 2, "--map", "map.html")
    assert r"Drew trip t\x1b[2J\nWrote in map.html." in ran.out
    assert "\x1b" not in ran.out
    assert read(tmp_path / "matches.csv")[0]["trip_id"] == id


def test_it_lists_each_trips_matches_at_the_files_own_times(match, tmp_path):
    orders = [row("aside", "f", "d"), row("007", "b", "d"), row("backwards", "d", "b")]
    trips = [row("t", "a", "e"), row("too-late", "a", "e", time="2013-03-01 09:00")]

    ran = match(orders, trips, "--timezone", "Asia/Shanghai")

    assert (
        ran.out
        == "1 of 2 trips have a match among 3 orders; 2 pairs are feasible.\nWrote matches.csv.\n"
    )
    first, second = read(tmp_path / "matches.csv")
    assert [(m["trip_id"], m["order_id"], m["rank"]) for m in (first, second)] == [
        ("t", "007", "1"),
        ("t", "aside", "2"),
    ]
    # Two edges and two turns more. The pickup is three edges and a turn after 00:00 UTC.
    assert float(second["detour_s"]) == pytest.approx(207.5, abs=0.2)
    assert (second["pickup_time"], second["feasible_count"]) == ("2013-03-01T00:05:04Z", "2")


def test_dirty_rows_are_set_aside_and_named(match):
    good = row("good", "b", "d")
    swapped = ["swapped", good[2], good[1], *good[3:]]
    orders = [good, swapped, ["zero", 0, 0, *good[3:]], good, row("", "b", "d")]
    out = match(orders, [row("t", "a", "e")]).out
    assert "Set aside 4 of 5 rows of orders.csv" in out
    assert re.findall(r"1 (\w+), such as orders.csv, row (\d)", out) == [
        ("OFF_ROAD", "3"),
        ("MISSING_PLACE", "4"),
        ("DUPLICATE_ID", "5"),
        ("MISSING_ID", "6"),
    ]
    assert "swapped?" in out
    assert "1 pairs are feasible" in out


def test_optional_and_renamed_columns_count(match, tmp_path):
    orders = [
        row("fits", "b", "d", 2, "pets; quiet"),
        row("too-many", "b", "d", 3, "quiet"),
        row("loud", "b", "d", 1, ""),
    ]
    headers = f"{ORDERS},party,offered_tags", f"{TRIPS},seats,required_tags"
    trips = [row("t", "a", "e", 2, "quiet")]
    match(orders, trips, "--column", "orders.seats=party", headers=headers, out="out.parquet")
    found = duckdb.read_parquet(str(tmp_path / "out.parquet")).select("order_id").fetchall()
    assert found == [("fits",)]


def test_a_trips_zero_seats_and_deadline_count(match, tmp_path):
    # The ride takes 400 s of driving and two stops of 60 s.
    trips = [
        row("full", "a", "e", 0, ""),
        row("default", "a", "e", "", "2013-03-01 08:09"),
        row("hurried", "a", "e", 3, "2013-03-01 08:08"),
    ]
    match([row("o", "b", "d")], trips, headers=(ORDERS, f"{TRIPS},seats,arrive_by"))
    assert [each["trip_id"] for each in read(tmp_path / "matches.csv")] == ["default"]


def test_a_nearby_trip_needs_no_destination(match, tmp_path):
    trip = row("t", "a", "a")
    headers = ORDERS, "trip_id,origin_lat,origin_lng,departure_time"
    flags = "--scene", "nearby", "--limit", 1, "--map", "map.html"
    orders = [row("far", "d", "e"), row("near", "b", "a")]
    assert not match(orders, [[*trip[:3], trip[-1]]], *flags, headers=headers).error
    assert [each["order_id"] for each in read(tmp_path / "matches.csv")] == ["near"]


def test_with_no_match_it_says_where_pairs_fell(match, tmp_path):
    orders = [row("o", "b", "d", time="2014-12-21 08:00")]
    assert "OUTSIDE_TIME 1" in match(orders, [row("t", "a", "e")], "--map", "map.html").out
    assert read(tmp_path / "matches.csv") == []
    assert "Feasible orders: 0." in (tmp_path / "map.html").read_text(encoding="utf-8")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_ids_stay_text_in_the_page_and_in_a_spreadsheet(match, tmp_path):
    markup, formula = '</title><img src="x"> $rows &amp;', "=SUM(A1:A9)"
    orders = [row(markup, "b", "d"), row(formula, "f", "d")]
    match(orders, [row(markup, "a", "e")], "--map", "new/map.html")

    page = Page(tmp_path / "new" / "map.html")
    assert {markup, formula, f"Trip {markup}"} <= set(page.texts)
    assert "img" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert [each["order_id"] for each in read(tmp_path / "matches.csv")] == [markup, f"'{formula}"]


def test_the_page_shows_the_chosen_trip_and_each_detour(match, tmp_path):
    trips = [row("first", "a", "e"), row("second", "b", "e")]
    match([row("o", "f", "d")], trips, "--map", "map.html", "--map-trip", "second")
    texts = Page(tmp_path / "map.html").texts
    assert "Trip second" in texts
    # 207.5 s more; 3 km grow to 5; 2 km on board; two edges and a turn to the pickup.
    detour, *others = texts[texts.index("o") + 1 :][:4]
    assert detour in ("+3:27", "+3:28")
    assert others == ["60%", "2.0 km", "08:03"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--map", "city.osm.pbf"], "--map: city.osm.pbf must end in .html"),
        (["--out", "orders.csv"], "must not be one of the input files"),
        (["--out", "matches.xlsx"], "must end in .csv"),
        (["--map-trip", "t"], "needs --map"),
        (["--map", "map.html", "--map-trip", "x"], "no usable trip has the id 'x'"),
        (["--roads", "."], "is not a roads folder"),
        (["--trips", "absent.csv"], "absent.csv"),
        (["--column", "pickup"], "is not OURS=THEIRS"),
        (["--column", "pikcup_time=when"], "pikcup_time is none of ours"),
        (["--timezone", "Manhattan"], "is not a time zone"),
        (["--models", "absent"], "models: absent is not a folder"),
        (["--datum", "bd09"], "orders.csv has no usable rows"),
    ],
)
def test_a_mistake_gets_a_message_and_destroys_nothing(match, tmp_path, flags, words):
    (tmp_path / "city.osm.pbf").write_text("a map")
    assert words in match([row("o", "b", "d")], [row("t", "a", "e")], *flags).error
    assert (tmp_path / "city.osm.pbf").read_text() == "a map"
    assert read(tmp_path / "orders.csv")[0]["pickup_time"] == "2013-03-01 08:00"


def test_real_taxi_trips_in_manhattan(tmp_path):
    taxis = real_data("nyc/trips_2013-03-01_am.csv.gz")
    build_roads(real_data("maps/manhattan.osm.pbf"), tmp_path / "roads")
    duckdb.read_csv(str(taxis)).limit(4).write_csv(str(tmp_path / "trips.csv"))
    tables = "--orders", taxis, "--trips", tmp_path / "trips.csv", "--out", tmp_path / "out.csv"

    out = shunlu("match", "--roads", tmp_path / "roads", *tables).out

    assert "551 MISSING_PLACE" in out
    # The first three trips lie in Manhattan. Nothing suits each as well as its own row.
    best = [m for m in read(tmp_path / "out.csv") if m["rank"] == "1"]
    assert [(m["trip_id"], m["order_id"], m["detour_s"]) for m in best] == [
        (n, n, "0.0") for n in "123"
    ]
    assert best[0]["departure_time"] == "2013-03-01T13:37:51Z"


@pytest.mark.parametrize("copy_as", ["json", "parquet"])
def test_a_block_list_that_is_stored_as_an_array_holds(match, tmp_path, copy_as):
    orders = [row("blocks", "b", "d", "d0;d1"), row("free", "b", "d", "d0")]
    headers = f"{ORDERS},blocked_ids", f"{TRIPS},driver_id"
    assert not match(orders, [row("t", "a", "e", "d1")], headers=headers).error
    duckdb.sql(
        f"""COPY (SELECT * REPLACE (split(blocked_ids, ';') AS blocked_ids) FROM 'orders.csv')
        TO 'arrays' (FORMAT {copy_as})"""
    )
    tables = "--orders", "arrays", "--trips", "trips.csv", "--out", "again.csv"
    assert not shunlu("match", "--roads", TOWN.folder, *tables).error
    assert [each["order_id"] for each in read(tmp_path / "again.csv")] == ["free"]


def match_a_walker(match, town, *flags, datum=Datum.WGS84, max_walk_m=250, time="08:00"):
    def shifted(names):
        return [x for name in names for x in datum.from_wgs84(town.at(name).lat, town.at(name).lng)]

    orders = [["o", *shifted("eg"), f"2013-03-01 {time}", max_walk_m]]
    trips = [["t", *shifted("ad"), "2013-03-01 08:00"]]
    flags = "--roads", town.folder, "--datum", datum.value, *flags
    return match(orders, trips, *flags, headers=(f"{ORDERS},max_walk_m", TRIPS)), shifted("ch")


@pytest.mark.parametrize("datum", Datum)
def test_a_walker_gets_meeting_points_in_the_files_datum(match, tmp_path, datum):
    ran, stops = match_a_walker(match, walking_town(), datum=datum)
    (found,) = read(tmp_path / "matches.csv")
    names = [f"{end}_point_{axis}" for end in ("pickup", "dropoff") for axis in ("lat", "lng")]
    assert [float(found[name]) for name in names] == pytest.approx(stops, abs=1e-6)
    walks_m = [float(found["pickup_walk_m"]), float(found["dropoff_walk_m"])]
    assert (walks_m, found["detour_s"]) == (pytest.approx([200, 200], abs=0.2), "0.0")
    assert "walking network" not in ran.out


def test_a_walker_may_set_off_before_the_car_does(match, tmp_path):
    # The window ends at 07:59, and the walk takes 160 s. The car is at the stop at 08:01:10.
    match_a_walker(match, walking_town(), time="07:44")
    assert read(tmp_path / "matches.csv")[0]["pickup_time"] == "2013-03-01T08:01:10Z"


def test_too_long_a_walk_sets_the_row_aside(match):
    ran, _ = match_a_walker(match, walking_town(), max_walk_m=1001)
    assert re.search(r"TOO_LARGE.*max_walk_m", ran.out)


def test_the_page_draws_each_walk_along_its_path(match, tmp_path):
    town = draw(
        """
        a--------c--------------------------h--------d
                 :                          :
              e..x                          g
        """,
        ways={"achd": {"highway": "primary"}, "exc": FOOTWAY, "gh": FOOTWAY},
        metres_per_edge=300,
    )
    match_a_walker(match, town, "--map", "map.html", max_walk_m=700)
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    # In metres east and south of a, on a sphere, which is 0.1% shorter east and 0.6% longer south.
    to_pickup, _ = re.search(r'class="walk" d="M(.*?)"', page)[1].split("M")
    corners = {tuple(map(int, point.split(","))) for point in to_pickup.split()}
    assert corners == {(599, 302), (899, 302), (899, 0)}
    assert page.count("rotate(90)") == 2


def test_it_says_when_the_roads_have_no_walking_network(match, tmp_path, monkeypatch):
    roads = walking_town().roads
    arrays = {name: array for name, array in roads.arrays.items() if not name.startswith("walk.")}
    monkeypatch.setattr(Roads, "load", lambda _: Roads(roads.manifest, arrays))
    ran, _ = match_a_walker(match, walking_town())
    assert "has no walking network, so every order is matched at the door" in ran.out
    assert {each["pickup_walk_m"] for each in read(tmp_path / "matches.csv")} == {"0.0"}


def test_the_car_does_not_turn_at_a_stop_on_a_trunk_road(match, tmp_path):
    ways = {"ab": {}, "bc": {"highway": "trunk"}, "bd": {}}
    town = draw("a--b--c\n   |\n   d", ways=ways, metres_per_edge=1000)
    origin, door, end = town.at("a"), town.at("b", east_m=200), town.at("d")
    orders = [["o", door.lat, door.lng, end.lat, end.lng, "2013-03-01 08:00"]]
    trips = [["t", origin.lat, origin.lng, end.lat, end.lng, "2013-03-01 08:00", 900]]
    match(orders, trips, "--roads", town.folder, headers=(ORDERS, f"{TRIPS},max_detour_s"))
    # To the dead end at c and back, where a turn at the stop would add 400 m.
    assert float(read(tmp_path / "matches.csv")[0]["detour_m"]) == pytest.approx(2000, abs=1)
