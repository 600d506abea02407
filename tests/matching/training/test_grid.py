import pytest

from shunlu.events.logs import LogReader
from shunlu.matching.ranking.learned import ALL_DAY
from shunlu.matching.training.grid import mine_grid
from tests.high_street import TOWN
from tests.matching.ranking.high_street_searches import cell_at
from tests.matching.training.tables_of_logs import HOUR_S, imported, places, shown


def grid_of(home):
    columns = [column.tolist() for column in mine_grid(LogReader(home / "logs")).values()]
    return {tuple(row[:3]): row[3] for row in zip(*columns, strict=True)}


def test_the_grid_counts_each_trip_once_by_time_of_day(tmp_path):
    trips = [("a", "e", 8)] * 4 + [("a", "f", 9)] + [("a", "f", 18)] * 3 + [("e", "a", 8)] * 4
    rows = [
        shown(f"{n}-{search}", hour * HOUR_S, trip_id=n)
        | places(origin=start, destination=end, pickup="b", dropoff="d")
        for n, (start, end, hour) in enumerate(trips)
        for search in range(n + 1)
    ]
    imported(tmp_path, rows, "--roads", TOWN.folder)
    a, e, f = map(cell_at, "aef")
    # The evening and the cell of e have fewer than five journeys.
    by_hand = {(a, 2, e): 4 / 5, (a, 2, f): 1 / 5, (a, ALL_DAY, e): 4 / 8, (a, ALL_DAY, f): 4 / 8}
    assert grid_of(tmp_path) == pytest.approx(by_hand)


def test_a_driver_with_no_destination_went_where_the_completed_order_did(tmp_path):
    rows = [
        shown(n, 0, end, completed=end == "f") | places(origin="a", pickup="b", dropoff=end)
        for n in range(5)
        for end in "ef"
    ]
    imported(tmp_path, rows, "--roads", TOWN.folder, "--scene", "nearby")
    a, f = map(cell_at, "af")
    assert grid_of(tmp_path) == {(a, 0, f): 1, (a, ALL_DAY, f): 1}
