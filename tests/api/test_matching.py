import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from tests.cli.market_tables import ORDERS, TRIPS, read, row, run_on_tables
from tests.high_street import TOWN

ROWS = {"orders": [row("007", "b", "d"), row("far", "d", "b")], "trips": [row("t", "a", "e")]}


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders = pd.DataFrame(ROWS["orders"], columns=ORDERS.split(","))
    trips = pd.DataFrame(ROWS["trips"], columns=TRIPS.split(",")).set_index("trip_id")
    return orders.assign(pickup_time=pd.to_datetime(orders.pickup_time)), trips


@pytest.mark.parametrize("name", ["match", "assign"])
def test_dataframes_give_what_the_command_writes_for_files(frames, name, capsys, tmp_path):
    result = getattr(api, name)(*frames, roads=TOWN.folder, quiet=True)
    assert not capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    run_on_tables(name, "--out", "out.csv", **ROWS)
    (written,), (found,) = read(tmp_path / "out.csv"), result.table.to_dict("records")
    assert list(found) == list(written)
    assert (found["trip_id"], found["order_id"]) == ("t", "007")
    assert found["pickup_time"] == pd.Timestamp(written["pickup_time"])
    assert "<svg" in result.report
    assert "<td>007</td>" in result._repr_html_()


def test_a_replay_has_its_figures_without_a_folder(frames):
    result = api.replay(*frames, roads=TOWN.folder, walk_m=0, quiet=True)
    assert [each["served"] for each in result.figures["policies"].values()] == [1, 1]


@pytest.mark.parametrize(
    ("name", "keywords", "field"),
    [
        ("match", {"limit": 0}, "--limit"),
        ("match", {"scene": "taxi"}, "--scene"),
        ("assign", {"objective": "best"}, "--objective"),
        ("replay", {"batch_s": [0]}, "--batch-s"),
    ],
)
def test_python_callers_are_held_to_the_flags_ranges(frames, name, keywords, field):
    with pytest.raises(InvalidInput) as raised:
        getattr(api, name)(*frames, roads=TOWN.folder, **keywords)
    assert raised.value.field == field
