"""Route, Table and ReloadRoads, on a map whose traffic changes by the hour."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from shunlu.geo import decode_line
from shunlu.roads.folder import write_folder
from tests.cli.run import shunlu
from tests.high_street import PICTURE, TOWN, WITHOUT_SIDE_STREET
from tests.rpc.backend import START_S, at, order, place, refusal, serving, trip
from tests.towns import draw

NOWHERE = (1, 11)


def install(folder, town, hour_factors=(1.0,) * 168):
    manifest = replace(town.roads.manifest, hour_factors=list(hour_factors))
    write_folder(folder, manifest, town.roads.arrays)


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("reloading")
    install(home / "roads", TOWN)
    with serving("--roads", home / "roads", "--state", home / "state") as backend:
        yield backend, home / "roads"


@pytest.fixture
def reloading(own_server):
    backend, folder = own_server
    yield own_server
    backend.clear()
    install(folder, TOWN)
    backend.reload()


def test_a_route_has_its_legs_and_its_line(backend):
    route = backend.route("a", "f", "d")
    assert [(leg.duration_s, leg.distance_m) for leg in route.legs] == [
        pytest.approx((303.75, 3000), abs=1),
        pytest.approx((203.75, 2000), abs=1),
    ]
    assert (route.duration_s, route.distance_m) == pytest.approx((507.5, 5000), abs=1)
    assert decode_line(route.route_polyline6, 6, "").tolist() == [
        pytest.approx([place(name).lat, place(name).lng], abs=1e-6) for name in "acfcd"
    ]


@pytest.mark.parametrize(
    ("places", "reason", "field"),
    [(["a"], "MISSING_PLACE", "places"), (["a", "b", NOWHERE], "OFF_ROAD", "places[2]")],
)
def test_a_route_names_its_bad_place(backend, places, reason, field):
    assert refusal(backend.route, *places)[:3] == ("INVALID_ARGUMENT", reason, field)


def test_a_bad_place_costs_a_table_only_its_own_cells(backend):
    table = backend.table(["a", NOWHERE, "e"], [(0, 0), "b", "e"])
    assert [[leg.reason or round(leg.duration_s) for leg in row.legs] for row in table.rows] == [
        ["MISSING_PLACE", 100, 400],
        ["OFF_ROAD"] * 3,
        ["MISSING_PLACE", 300, 0],
    ]
    assert not table.rows[0].legs[0].HasField("duration_s")
    assert [each.partition(":")[0] for each in table.messages] == ["origins[1]", "destinations[0]"]


def test_a_table_may_have_nothing_to_route(backend):
    assert not backend.table([], "ab").rows
    assert backend.table("a", [NOWHERE]).rows[0].legs[0].reason == "OFF_ROAD"


def test_quotes_and_matches_share_the_hours_traffic(reloading):
    backend, folder = reloading
    # The week starts on Monday, and 1 January 1970 was a Thursday.
    rush_hour = (START_S // 3600 + 3 * 24) % 168
    install(folder, TOWN, [1.25 if (hour - rush_hour) % 168 < 2 else 1.0 for hour in range(168)])
    backend.stored(order("f", "d"))
    backend.reload()

    (match,) = backend.match(trip()).matches
    solo, shared = (backend.route(*names, departure_time=at(0)) for names in ("ae", "afde"))
    (cell,) = backend.table("a", "f", departure_time=at(0)).rows[0].legs
    assert solo.duration_s == pytest.approx(1.25 * 400, abs=0.5)
    assert backend.route("a", "e").duration_s == pytest.approx(400, abs=0.5)
    assert match.detour_s == pytest.approx(shared.duration_s - solo.duration_s, abs=0.001)
    assert match.approach_s == pytest.approx(cell.duration_s, abs=0.001)
    assert cell == shared.legs[0]


def test_an_order_off_the_new_map_is_kept_and_counted(reloading):
    backend, folder = reloading
    aside, driver = backend.stored(order("f", "d")), backend.stored(trip())
    backend.stored(order())

    install(folder, draw(PICTURE, ways=WITHOUT_SIDE_STREET, metres_per_edge=1000))
    assert backend.match(trip()).feasible_count == 2
    book = backend.reload()
    assert (book.open_orders, book.unplaced_orders, book.open_trips) == (1, 1, 1)
    assert backend.get(aside)
    assert backend.book(driver, aside).obstacles[0].reason == "OFF_ROAD"

    install(folder, TOWN)
    assert backend.reload().unplaced_orders == 0
    assert backend.match(trip()).feasible_count == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_another_citys_map_is_refused_unless_forced(tmp_path, workers):
    folder = tmp_path / "roads"
    install(folder, TOWN)
    with serving("--roads", folder, "--state", tmp_path / "state", "--workers", workers) as backend:
        reload = "roads", "reload", "--address", backend.server.address
        install(folder, draw(PICTURE, ways=WITHOUT_SIDE_STREET, metres_per_edge=1000, lng=20))
        assert refusal(backend.reload)[:2] == ("FAILED_PRECONDITION", "OTHER_AREA")
        backend.stored(order())
        assert "shares no road" in shunlu(*reload).error
        assert backend.match(trip()).feasible_count == 1

        assert "0 open, and 1 that are stored but off this map" in shunlu(*reload, "--force").out
        # The way back needs no force, since it brings the order on to the map again.
        install(folder, TOWN)
        assert "orders: 1 open\n" in shunlu(*reload).out


def test_a_map_that_lacks_most_of_the_book_is_refused(reloading):
    backend, folder = reloading
    backend.put(*(order("f", "d") for _ in range(6)), *(order() for _ in range(4)))
    install(folder, draw(PICTURE, ways=WITHOUT_SIDE_STREET, metres_per_edge=1000))
    assert "10 lie on the map in use, but only 4 on" in refusal(backend.reload).message
    backend.put(order(), order())
    assert backend.reload().unplaced_orders == 6


def cut_short(folder):
    file = max(folder.glob("map.*.npy"), key=lambda path: path.stat().st_size)
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[: len(content) // 2])


@pytest.mark.parametrize("damage", [cut_short, shutil.rmtree])
def test_a_damaged_folder_leaves_the_old_map_serving(reloading, damage):
    backend, folder = reloading
    backend.stored(order())
    damage(folder)
    refused = refusal(backend.reload)
    assert refused[:2] == ("FAILED_PRECONDITION", "BAD_ROADS")
    assert "The old map still serves" in refused.message
    assert backend.match(trip()).feasible_count == 1


def test_copying_over_the_folder_in_use_changes_nothing_until_a_reload(reloading):
    backend, folder = reloading
    backend.stored(order("f", "d"))
    before = backend.match(trip()).matches[0].detour_s, backend.route("a", "f")
    for file in folder.glob("*.npy"):
        file.write_bytes(b"")  # In place, as a copy begins.
    assert (backend.match(trip()).matches[0].detour_s, backend.route("a", "f")) == before


def test_no_write_is_lost_during_reloads(reloading):
    backend, _ = reloading
    backend.put(*(order() for _ in range(1000)))
    written = 1000
    with ThreadPoolExecutor(1) as pool:
        reloads = pool.submit(lambda: [backend.reload() for _ in range(3)])
        while not reloads.done():
            backend.stored(order())
            written += 1
            assert backend.match(trip()).feasible_count == written
    assert reloads.result()
    assert backend.status().book.open_orders == written


def test_each_leg_of_a_route_is_timed_from_the_end_of_the_one_before(reloading):
    backend, folder = reloading
    next_hour = START_S // 3600 + 1
    rush_hour = (next_hour + 3 * 24) % 168
    install(folder, TOWN, [2.0 if hour == rush_hour else 1.0 for hour in range(168)])
    backend.reload()

    # Each way is 400 s. The first 300 s come before the rush hour.
    departure = at(next_hour * 3600 - START_S - 300)
    route = backend.route(*"aea", departure_time=departure)
    (cell,) = backend.table("a", "e", departure_time=departure).rows[0].legs
    assert [leg.duration_s for leg in route.legs] == pytest.approx([300 + 2 * 100, 800], abs=1)
    assert (route.duration_s, cell.duration_s) == pytest.approx((1300, 500), abs=1)
