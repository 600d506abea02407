from datetime import datetime

import h3.api.basic_int as h3
import pytest

from shunlu.events.logs import LogReader
from shunlu.roads.network import Roads
from shunlu.v1.events_pb2 import Event
from tests.high_street import TOWN
from tests.matching.training.tables_of_logs import write_csv
from tests.rpc.backend import at, order, serving, trip
from tests.simulator.small_market import city_roads, simulate, simulated_logs


def digest(folder):
    logs = LogReader(folder)
    return [logs.one(f"SELECT sum(hash(t)) FROM {table} t") for table in ("responses", "events")]


def test_the_seed_determines_the_logs(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(tmp_path / name, "--seed", seed)
    assert digest(tmp_path / "a") == digest(tmp_path / "b") != digest(tmp_path / "c")


def test_the_logs_hold_the_whole_life_of_orders():
    logs = LogReader(simulated_logs())
    assert logs.simulated
    kinds = {"posted", "expired", "shown", "clicked", "accepted", "completed", "cancelled"}
    assert set(logs.one("SELECT list(DISTINCT kind) FROM events")) == kinds
    assert logs.one("SELECT count() FROM requests WHERE due_s > $end_s", end_s=logs.end_s) == 0
    assert logs.one("SELECT bool_and(completed != cancelled) FROM outcomes WHERE accepted")
    assert logs.one("SELECT count() = count(DISTINCT item_id) FROM outcomes WHERE accepted")
    assert logs.one("SELECT bool_and(item_id IN (SELECT item_id FROM postings)) FROM outcomes")


def test_demand_from_real_trips_keeps_their_places_and_local_time(tmp_path):
    cell = h3.latlng_to_cell(30.26, 120.14, 7)
    lat, lng = h3.cell_to_latlng(cell)
    trip = {"from_lat": lat, "from_lon": lng, "to_lat": 30.265, "to_lon": 120.17}
    rows = [trip | {"time": "2013-03-01 14:30"}, trip | {"time": "2013-03-01 09:00", "to_lat": 0}]
    ran = simulate(tmp_path / "logs", "--trips", write_csv(tmp_path / "trips.csv", rows), orders=50)
    assert "Set aside 1 of 2" in ran.out
    orders = "SELECT DISTINCT cell, starts_s FROM postings WHERE topic = 'order'"
    starts_s = datetime(2024, 1, 1, 14, 30, tzinfo=Roads.load(city_roads()).zone).timestamp()
    found = LogReader(tmp_path / "logs").columns(orders)
    assert (found["cell"].tolist(), found["starts_s"].tolist()) == ([cell], [starts_s])


def test_an_experiment_starts_after_the_days_before(tmp_path):
    design = tmp_path / "trial.toml"
    design.write_text(
        'name = "trial"\narms = [{name = "a"}, {name = "b", settings.rule = "nearest"}]'
    )
    assert not simulate(tmp_path / "logs", "--experiment", design, "--before", 1, days=2).error
    arms = "SELECT list(DISTINCT request_id[9:18] || arms) FROM requests WHERE scene = 'one_off'"
    expected = {"2024-01-01", "2024-01-02trial=a", "2024-01-02trial=b"}
    assert set(LogReader(tmp_path / "logs").one(arms)) == expected


@pytest.mark.parametrize(("flags", "cause"), [([], "not empty"), (["--before", 1], "--days")])
def test_refusals(tmp_path, flags, cause):
    (tmp_path / "real logs").touch()
    assert cause in simulate(tmp_path, *flags).error


def test_the_logs_have_the_columns_of_a_servers(tmp_path):
    with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
        backend.put(wanted := order())
        event = Event(kind="KIND_SHOWN", request_id=backend.match(trip()).request_id, time=at(0))
        event.item_id = wanted.order_id
        backend.record(event)
    ours, servers = LogReader(simulated_logs()), LogReader(tmp_path / "logs")
    for table in ("responses", "events"):
        columns = f"SELECT list(column_name || column_type) FROM (DESCRIBE {table})"
        assert ours.one(columns) == servers.one(columns)
