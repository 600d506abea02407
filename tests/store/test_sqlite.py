import sqlite3
from contextlib import closing
from datetime import date, time
from pathlib import Path

import duckdb
import pytest

from shunlu.errors import Exhausted, Unavailable
from shunlu.events.folder import LogFolder
from shunlu.events.journal import Journal
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import Experiments
from shunlu.geo import Place
from shunlu.matching.items import (
    Order,
    Person,
    Progress,
    Recurrence,
    Route,
    Scene,
    Stop,
    Trip,
    Window,
)
from shunlu.matching.ranking.features import empty_real_time
from shunlu.matching.records import item_of
from shunlu.store.records import Receipt, Record
from shunlu.store.sqlite import SqliteStore


def batch(name, size, expires_s):
    return [
        Record("order", f"{name}-{i}", 1, bytes(200), expires_s, expires_s) for i in range(size)
    ]


def connect(folder):
    return closing(sqlite3.connect(folder / "store.sqlite"))


def test_a_commit_waits_for_the_disk(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        # 2 is FULL. No test short of a power cut would notice less.
        assert store._database._writer.execute("PRAGMA synchronous").fetchone() == (2,)


def test_a_full_disk_is_an_error_and_no_loss(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.write(batch("before", 10, 100), 0)
        store._database._writer.execute("PRAGMA max_page_count = 20")
        with pytest.raises(Exhausted, match="nothing was written") as raised:
            store.write(batch("refused", 1000, 100), 0)
        assert raised.value.reason == "DISK_FULL"
        assert len(store.changes(0, 9999)) == 10

        store._database._writer.execute("PRAGMA max_page_count = 9999")
        store.write(batch("after", 1000, 100), 0)
    with closing(SqliteStore(tmp_path)) as store:
        assert len(store.changes(0, 9999)) == 1010


def test_the_store_does_not_grow_with_expired_orders(tmp_path):
    sizes = []
    for now_s in range(0, 1000, 100):
        with closing(SqliteStore(tmp_path)) as store:
            while store.purge(now_s):
                pass
            store.write(batch(f"{now_s:03}", 2500, now_s + 50), now_s)
        sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
    # The WAL keeps its room, and has its largest transactions from the first purge on.
    assert max(sizes) < 1.1 * sizes[1]


def test_a_new_folder_is_private_and_locked_until_it_is_closed(tmp_path):
    folder = tmp_path / "new"
    with closing(SqliteStore(folder)), pytest.raises(Unavailable, match="another server"):
        SqliteStore(folder)
    SqliteStore(folder).close()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_copy_made_while_it_runs_opens(tmp_path):
    (tmp_path / "copy").mkdir()
    with closing(SqliteStore(tmp_path)) as store, connect(tmp_path) as db:
        store.write(batch("kept", 10, 100), 0)
        db.execute("VACUUM INTO ?", [str(tmp_path / "copy" / "store.sqlite")])
    with closing(SqliteStore(tmp_path / "copy")) as store:
        assert len(store.changes(0, 99)) == 10


def test_a_file_that_it_cannot_read_is_refused_and_left_alone(tmp_path):
    with connect(tmp_path) as db:
        db.execute("PRAGMA user_version = 999")
    with pytest.raises(Unavailable, match="format 999, which needs a newer shunlu"):
        SqliteStore(tmp_path)

    (tmp_path / "store.sqlite").write_text("notes" * 999)
    with pytest.raises(Unavailable, match="not a database"):
        SqliteStore(tmp_path)
    assert (tmp_path / "store.sqlite").read_text() == "notes" * 999


WRITTEN_S = 1_800_000_000
A, B = Place(30.25, 120.15, 90.0), Place(30.26, 120.16)
RIDER = Order(
    "on-board",
    A,
    B,
    Window(WRITTEN_S + 0.5, WRITTEN_S + 600.0),
    rider=Person("rider", ("blocked",), ("offered",), ("required",)),
    seats=2,
    price_minor=1250,
    arrive_by_s=WRITTEN_S + 3000.0,
    max_extra_ride_s=240,
    dwell_s=30,
    picked_up_s=WRITTEN_S + 10.0,
    rides_alone=True,
    required_car_tags=("luggage",),
    version=3,
)
MONDAYS = Recurrence((1,), time(8, 30), "Asia/Shanghai", 600, (date(2027, 2, 8),), date(2028, 1, 1))
FORMAT_1_ITEMS = [
    Order("plain", A, B, Window(WRITTEN_S + 60.0)),
    Order("通勤", A, B, recurrence=MONDAYS, version=2**64 - 1),
    Trip("plain", A, B, Window(WRITTEN_S + 60.0)),
    Trip("nearby", A, None, recurrence=MONDAYS, scene=Scene.NEARBY, max_approach_s=300),
    Trip(
        "under-way",
        A,
        B,
        Window(WRITTEN_S + 0.0),
        scene=Scene.CROSS_CITY,
        driver=Person("driver", ("blocked",), ("offered",), ("required",)),
        seats=4,
        max_detour_s=900,
        stops=(Stop("on-board", is_pickup=False),),
        booked=(RIDER,),
        progress=Progress(B, WRITTEN_S + 20.0, (A,)),
        route=Route(((30.25, 120.15), (30.26, 120.16)), 180.0),
        version=4,
    ),
]
FORMAT_1_EXPERIMENT = Experiment(
    name="grid",
    arms=(Arm("control"), Arm("more", 3, {"short": {"grid": 9}})),
    layer="recall",
    scene="nearby",
    unit="switchback",
    slot_s=1800,
    area_resolution=6,
    share=0.5,
    started_s=WRITTEN_S,
)


def test_a_store_of_format_1_opens_whole(tmp_path):
    with connect(tmp_path) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    with closing(SqliteStore(tmp_path)) as store:
        items = (record for record in store.changes(0, 99) if record.kind in ("order", "trip"))
        live = [record for record in items if record.is_live(WRITTEN_S)]
        assert [item_of(record) for record in live] == FORMAT_1_ITEMS
        assert [record.version for record in live] == [item.version for item in FORMAT_1_ITEMS]
        retries = [
            Record("order", "on-board", 3, b"", WRITTEN_S, WRITTEN_S),
            Record("trip", "under-way", 4, b"", WRITTEN_S, WRITTEN_S),
        ]
        assert store.write(retries, WRITTEN_S) == [Receipt(False, 3), Receipt(False, 4)]
        assert Experiments(store, WRITTEN_S).running() == [FORMAT_1_EXPERIMENT]

        # Both entries are folded again, and only the second has yet to reach the logs.
        real_time = empty_real_time()
        Journal(store, real_time, WRITTEN_S).archive(LogFolder(tmp_path / "logs"), WRITTEN_S)
        assert real_time.sequence == 2
        logged = duckdb.read_parquet(f"{tmp_path}/logs/events/**/*.parquet")
        columns = "kind, item_id, topic, request_id, user_id, cell, position, figure_1, figure_2"
        assert logged.select(columns).fetchall() == [
            ("shown", "plain", "order", "request", "driver", 7, 2, 0.5, 300)
        ]
