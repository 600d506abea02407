import pytest

from tests.cli.market_tables import ORDERS, TRIPS, read, row, run_on_tables
from tests.high_street import TOWN

CONTEST = {
    # In turn, "any" takes the only seat that "picky" may have.
    "orders": [row("any", "b", "d", "", time="2013-03-01 07:59"), row("picky", "f", "d", "pets")],
    "trips": [row("<pets>", "a", "e", 1, "pets"), row("plain", "a", "e", 1, "")],
    "headers": (f"{ORDERS},required_car_tags", f"{TRIPS},seats,offered_tags"),
}


@pytest.fixture
def assign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *flags, **tables: run_on_tables("assign", *flags, "--out", "out.csv", **tables)


def test_it_writes_a_row_for_each_rider_and_draws_them(assign, tmp_path):
    ran = assign("--map", "map.html", **CONTEST)

    assert ran.out.splitlines() == [
        "2 of 2 orders ride with 2 of 2 trips, and add 3 minutes of driving.",
        "Booking each order in turn serves 1, so the gain is +100.0%. The upper bound is 2.",
        "Wrote out.csv.",
        "Drew it in map.html.",
    ]
    picky, other = read(tmp_path / "out.csv")
    assert [(r["trip_id"], r["order_id"]) for r in (picky, other)] == [
        ("<pets>", "picky"),
        ("plain", "any"),
    ]
    # Two edges and two turns more. The pickup is three edges and a turn after 08:00.
    assert float(picky["detour_s"]) == pytest.approx(207.5, abs=0.2)
    assert (picky["pickup_time"], picky["dropoff_index"]) == ("2013-03-01T08:05:04Z", "1")
    assert float(picky["pickup_point_lat"]) == pytest.approx(TOWN.at("f").lat, abs=1e-5)
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert ("&lt;pets&gt;" in page, "<pets>" in page) == (True, False)


def test_no_steps_books_in_turn(assign, tmp_path):
    assign("--steps", 0, **CONTEST)
    assert [r["order_id"] for r in read(tmp_path / "out.csv")] == ["any"]


def test_the_highest_score_has_a_column(assign, tmp_path):
    orders = [row("half", "b", "d"), row("whole", "a", "e")]
    assign("--objective", "highest_score", orders=orders, trips=[row("t", "a", "e")])
    (only,) = read(tmp_path / "out.csv")
    assert (only["order_id"], float(only["score"])) == ("whole", pytest.approx(1, abs=1e-3))


def test_with_nothing_to_assign_it_says_so_and_writes_the_header(assign, tmp_path):
    ran = assign("--map", "map.html", orders=[row("o", "d", "a")], trips=[row("t", "a", "e")])
    assert "No order fits any trip." in ran.out
    assert (tmp_path / "out.csv").read_text().startswith("trip_id,order_id,detour_s")
    assert not read(tmp_path / "out.csv")


def test_a_bad_row_is_set_aside(assign, tmp_path):
    trips = [row("t", "a", "e"), row("t", "a", "d")]
    ran = assign(orders=[row("o", "b", "d")], trips=trips)
    assert "1 DUPLICATE_ID" in ran.out
    assert len(read(tmp_path / "out.csv")) == 1


@pytest.mark.parametrize("limit", [0, "nan", 601])
def test_a_time_limit_out_of_range_is_refused(assign, limit):
    assert "--time-limit-s: is" in assign("--time-limit-s", limit, **CONTEST).error
