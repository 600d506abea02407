"""Writes simulated rides as the tables that `safety scan` and `train deviation` read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shunlu.safety.labels import Label, LabelSource
from shunlu.safety.training.labels import write_labels
from shunlu.simulator.traces import Ride
from shunlu.tables import write_table


def write_rides(folder: Path, rides: Sequence[Ride], reviewed: int) -> None:
    """Writes points.csv, chat.csv, calls.csv, and labels.csv with `reviewed` true labels."""
    points = [(ride.id, *point) for ride in rides for point in ride.points]
    _write(folder / "points.csv", ("lat", "lng"), points)
    messages = [(r.id, m.time_s, m.party, m.text) for r in rides for m in r.talk.messages or ()]
    _write(folder / "chat.csv", ("sender", "text"), messages)
    calls = [
        (r.id, c.time_s, c.party, c.duration_s, c.text) for r in rides for c in r.talk.calls or ()
    ]
    _write(folder / "calls.csv", ("caller", "duration_s", "transcript"), calls)

    chosen = (rides[i] for i in np.random.default_rng(0).permutation(len(rides))[:reviewed])
    labels = [Label(r.id, "deviation", "detour" in r.events, LabelSource.REVIEW) for r in chosen]
    labels += [Label(r.id, "complaint", True, LabelSource.TICKET) for r in rides if r.has_ticket]
    write_labels(folder / "labels.csv", labels)


def _write(path: Path, names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Each row begins with a trip's id and a time."""
    ids, times_s, *others = ([row[i] for row in rows] for i in range(2 + len(names)))
    times = np.round(1000 * np.array(times_s, np.float64)).astype(np.int64).astype("datetime64[ms]")
    columns = {"trip_id": np.array(ids), "time": times}
    write_table(path, columns | dict(zip(names, map(np.array, others), strict=True)))
