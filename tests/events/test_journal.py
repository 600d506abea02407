"""Training can rebuild from the logs exactly what was served."""

import random

import numpy as np

from shunlu.events.event import Kind
from shunlu.events.logs import LogReader
from shunlu.matching.ranking.features import CONTEXT, REAL_TIME, empty_real_time, fill_real_time
from tests.events.serving import event, opened_app, search
from tests.matching.books import HOUR_S, NOW_S, order, put, trip

LEAVING_S = NOW_S + 9 * HOUR_S


def real_time_of(ranking):
    return ranking.features[:, len(CONTEXT) : len(CONTEXT) + len(REAL_TIME)]


def play(app, rng, now_s, served):
    """Postings, searches, and their events: late, early, repeated and out of order."""
    unreported = []
    for _ in range(60):
        now_s += rng.choice([0.25, 7, 45, 170])
        ends = rng.choice(["bd", "cd", "ac", "de", "fd"])
        put(app.book, order(f"o{rng.randrange(15)}", *ends, LEAVING_S), now_s=now_s)
        if rng.random() < 0.2:
            put(app.book, trip(f"t{rng.randrange(5)}", LEAVING_S), now_s=now_s)
        request_id, ranking = search(app, rng.choice(["", *"abcdef"]), now_s, LEAVING_S)
        served |= {
            (request_id, id): row.tolist()
            for id, row in zip(ranking.ids, real_time_of(ranking), strict=True)
        }
        for id in ranking.ids[: rng.randrange(8)] * rng.choice([1, 2]):
            time_s = now_s + rng.choice([0, 0, -100, 900, 2.5e11])
            unreported.append(event(Kind.SHOWN, request_id, id, time_s))
        if rng.random() < 0.4:
            rng.shuffle(unreported)
            app.recorder.record(unreported[3:], now_s)
            del unreported[3:]
        if rng.random() < 0.1:
            app.maintain(now_s)
    app.maintain(now_s + 10)
    return now_s + 10


def test_a_replay_of_the_log_gives_the_very_values_that_were_served(tmp_path):
    rng, served, now_s = random.Random(1), {}, NOW_S
    # The second restart follows a pause that is longer than any window.
    for pause_s in (0, 30, 2 * HOUR_S):
        with opened_app(tmp_path, now_s + pause_s) as app:
            now_s = play(app, rng, now_s + pause_s, served)

    logs = LogReader(tmp_path / "logs")
    rows = logs.columns(
        f"""SELECT request_id, item_id, sequence, item_cell, epoch(time) AS time_s,
        {", ".join(REAL_TIME)} FROM responses WHERE rank > 0 ORDER BY sequence"""
    )
    real_time, entries = empty_real_time(), logs.journal()
    replayed = np.zeros((len(rows["sequence"]), len(CONTEXT) + len(REAL_TIME)), np.float32)
    for i, sequence in enumerate(rows["sequence"]):
        while real_time.sequence < sequence:
            position, arrived_s, batch = next(entries)
            real_time.apply(batch, arrived_s=arrived_s, sequence=position)
        item = [rows["item_id"][i]], rows["item_cell"][i : i + 1].astype(np.int64)
        fill_real_time(replayed[i : i + 1], real_time, "order", *item, rows["time_s"][i])

    in_log = np.column_stack([rows[name] for name in REAL_TIME])
    keys = list(zip(rows["request_id"], rows["item_id"], strict=True))
    assert len(keys) == len(served) > 1000
    assert all(len(np.unique(column)) > 2 for column in in_log.T[[0, 3, 4]])
    np.testing.assert_array_equal(in_log, [served[key] for key in keys])
    np.testing.assert_array_equal(replayed[:, len(CONTEXT) :], in_log)


def test_a_replay_keeps_the_order_within_a_batch(tmp_path):
    """Of two observations in a minute the first counts, so the order matters."""
    ids = [str(n * 7919 % 3000) for n in range(3000)]
    with opened_app(tmp_path) as app:
        search(app)
        for hour in range(4):
            app.recorder.record([event(Kind.SHOWN, "r", id) for id in ids], NOW_S + hour)
            app.recorder.flush(NOW_S - hour * HOUR_S)
    journal = LogReader(tmp_path / "logs").journal()
    assert [[each.item_id for each in events] for _, _, events in journal] == [ids] * 4


def test_real_time_features_survive_a_restart(tmp_path):
    with opened_app(tmp_path) as app:
        put(app.book, order("o"))
        for driver in ("ann", "bo", "bo"):
            app.recorder.record([event(Kind.SHOWN, search(app, driver)[0], "o")], NOW_S)
        app.maintain(NOW_S + 60)
    with opened_app(tmp_path, NOW_S + 120) as app:
        viewers, overlap, approach_m, demand, _ = real_time_of(search(app, "cy", NOW_S + 120)[1])[0]
        # Two drivers saw it, each wholly on the way and one edge from the pickup.
        assert (viewers, overlap, round(approach_m, -1), demand) == (2, 1, 1000, 1)
        app.maintain(NOW_S + 2400)
    with opened_app(tmp_path, NOW_S + 2400) as app:
        _, ranking = search(app, "cy", NOW_S + 2400)
        assert app.book.store.entries(0, 9) == []
        assert (real_time_of(ranking)[0, 0], ranking.sequence) == (0, 4)
