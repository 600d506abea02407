import os

import pytest

from shunlu.events.logs import LogReader
from tests.cli.run import shunlu
from tests.events.serving import logged
from tests.high_street import TOWN
from tests.matching.training.tables_of_logs import (
    DAY_S,
    MONDAY_S,
    choices,
    imported,
    places,
    shown,
    some_declined,
    write_csv,
)
from tests.rpc.backend import START_S, order, route, serving, trip


def outcomes(home, columns):
    found = LogReader(home / "logs").columns(
        f"SELECT {columns} FROM outcomes ORDER BY time_s, rank"
    )
    return list(zip(*(column.tolist() for column in found.values()), strict=True))


def test_given_features_outcomes_and_viewers(tmp_path):
    rows = [
        shown("later", 60, "x", overlap=0.25, position=0, driver_id="bo", clicked="yes"),
        shown("first", 0, "x", 1, overlap=0.5, position=1, driver_id="al", completed="yes"),
        shown("first", 0, "y", overlap=1, position=0, driver_id="al"),
    ]
    assert "3 shown orders in 2 requests" in imported(tmp_path, rows).out
    assert outcomes(tmp_path, "item_id, position, overlap, clicked, completed, viewers") == [
        ("y", 1, 1, False, False, 0),
        ("x", 2, 0.5, True, True, 0),
        ("x", 1, 0.25, True, False, 1),
    ]


def test_one_setting_gives_the_hour_of_imported_logs_and_of_a_server_without_a_map(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("SHUNLU_TIMEZONE", "Asia/Shanghai")
    # The table's own times are read as UTC.
    departure = "2024-01-01 00:00"
    imported(tmp_path, [shown(1, overlap=1, departure_time=departure)])
    with serving("--no-map", "--state", tmp_path / "state") as backend:
        midnight = {"earliest": {"seconds": (START_S // DAY_S + 1) * DAY_S}}
        backend.stored(order(pickup_window=midnight))
        backend.match(trip(route=route(), departure_window=midnight))
    for folder in (tmp_path / "logs", tmp_path / "state/logs"):
        assert set(logged(folder, "responses", "hour")) == {(8,)}


def test_an_import_in_a_zone_of_its_own_says_how_to_serve(tmp_path):
    ran = imported(tmp_path, [shown(1, overlap=1)], "--timezone", "Asia/Shanghai")
    assert "serve with --timezone Asia/Shanghai" in ran.out


def test_places_are_measured_on_the_roads(tmp_path):
    row = shown(1, departure_time=MONDAY_S, pickup_time=MONDAY_S + 1000, price_minor=1500)
    row |= places(origin="a", destination="e", pickup="b", dropoff="f")
    ran = imported(
        tmp_path, [row, row | {"order_id": "far", "pickup_lat": 5}], "--roads", TOWN.folder
    )
    assert "1 OFF_ROAD" in ran.out
    # The side street adds 2 km to 4. The car is at b after 100 s, 900 before the rider.
    (measured,) = outcomes(tmp_path, "detour_m, overlap, approach_m, driver_delay_s, price_minor")
    assert measured == pytest.approx((2000, 4 / 6, 1000, 900, 1500), rel=0.01)


@pytest.mark.parametrize("flags", [[], ["--roads", TOWN.folder]])
def test_the_walks_come_from_the_table(tmp_path, flags):
    row = shown(1, pickup_walk_m=120, dropoff_walk_m=30)
    imported(tmp_path, [row | places(origin="a", destination="e", pickup="b", dropoff="d")], *flags)
    assert outcomes(tmp_path, "pickup_walk_m, dropoff_walk_m") == [(120, 30)]


@pytest.mark.parametrize("has_places", [False, True])
def test_a_ranker_learns_from_imported_logs(tmp_path, has_places):
    ends = places(origin="a", destination="e", pickup="b", dropoff="d")
    flags = ["--roads", TOWN.folder] if has_places else []
    assert (
        "table's order"
        in imported(tmp_path, [row | ends for row in some_declined(choices())], *flags).out
    )
    ran = shunlu("rank", "train", tmp_path / "logs", "--models", tmp_path / "models", "--promote")
    assert "model   1.000" in ran.out
    assert "promoted one_off/1" in ran.out
    assert ("The logs lack time_overlap" in ran.out) != has_places


def test_no_request_is_counted_twice_or_run_together_with_another(tmp_path):
    first = [shown(1, overlap=1, driver_id="al")]
    imported(tmp_path, first)
    assert "Set aside" not in imported(tmp_path, first).out
    more = [shown(2, 9, id, overlap=1, driver_id=who) for id, who in ("xb", "xb", "yc")]
    assert "3 DUPLICATE_ID" in imported(tmp_path, first + more).out
    assert outcomes(tmp_path, "request_id, user_id") == [("1", "al"), ("2", "b")]


def test_one_import_from_a_pipe_does_not_replace_another(tmp_path):
    for request in (1, 2, 2):
        reader, writer = os.pipe()
        os.write(writer, write_csv(tmp_path / "t.csv", [shown(request, overlap=1)]).read_bytes())
        os.close(writer)
        flags = "--out", tmp_path / "logs", "--timezone", "UTC"
        assert not shunlu("logs", "import", f"/dev/fd/{reader}", *flags).error
        os.close(reader)
    assert sorted(outcomes(tmp_path, "request_id")) == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ({"request_id": 1, "time": MONDAY_S, "order_id": 1, "overlap": 1}, [], "accepted"),
        (shown(1), [], "give --roads"),
        (shown(1, overlap=1), ["--roads", TOWN.folder], "origin_lat"),
        (shown(1, overlap="most"), [], "'most' is not a number"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, row, flags, cause):
    assert cause in imported(tmp_path, [row], *flags).error
