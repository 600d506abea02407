"""Reads the logs with DuckDB, and deduplicates repeated events."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.events.event import Event, Kind
from shunlu.events.folder import EVENTS, FORMAT_VERSION, RESPONSES, files_of
from shunlu.tables.database import connect

# Backends report an outcome a little after it has happened.
REPORTING_DELAY_S = 3600

_NEEDED = {
    RESPONSES: "request_id time topic scene user_id query_id cell end_cell starts ranker arms "
    "sequence item_id rank due channels item_end_cell simulated format_version",
    EVENTS: "kind time topic item_id request_id user_id cell position figure_1 figure_2 starts "
    "due arrived sequence simulated format_version",
}
_NO_EVENTS = """CREATE TABLE events (
    kind TEXT, topic TEXT, item_id TEXT, request_id TEXT, cell BIGINT,
    position BIGINT, sequence BIGINT, starts TIMESTAMPTZ, due TIMESTAMPTZ, arrived TIMESTAMPTZ)"""
_VIEWS = f"""
CREATE TABLE reactions AS
SELECT request_id, item_id,
    arg_min(nullif(position, 0), sequence) FILTER (kind = 'shown') AS position,
    bool_or(kind = 'shown') AS was_reported_shown,
    bool_or(kind IN ('clicked', 'accepted', 'completed', 'cancelled')) AS clicked,
    bool_or(kind IN ('accepted', 'completed', 'cancelled')) AS accepted,
    bool_or(kind = 'completed') AS completed,
    bool_or(kind = 'cancelled') AND NOT bool_or(kind = 'completed') AS cancelled,
    epoch(max(arrived)) AS known_s
FROM events WHERE request_id != '' GROUP BY ALL;

CREATE TABLE requests AS
SELECT request_id, epoch(min(time)) AS time_s, epoch(min(starts)) AS starts_s,
    min(topic) AS topic, min(scene) AS scene, min(user_id) AS user_id, min(query_id) AS query_id,
    min(cell) AS cell, min(end_cell) AS end_cell, min(arms) AS arms,
    epoch(greatest(max(due), min(starts), min(time))) + {REPORTING_DELAY_S} AS due_s
FROM responses GROUP BY request_id;

CREATE VIEW outcomes AS
SELECT r.*, q.time_s, q.due_s, coalesce(e.position, r.rank) AS position,
    e.request_id NOT NULL OR NOT (SELECT bool_or(was_reported_shown) FROM reactions) AS shown,
    coalesce(e.clicked, false) AS clicked, coalesce(e.accepted, false) AS accepted,
    coalesce(e.completed, false) AS completed, coalesce(e.cancelled, false) AS cancelled,
    greatest(e.known_s, q.due_s) AS settled_s
FROM responses r JOIN requests q USING (request_id)
    LEFT JOIN reactions e USING (request_id, item_id)
WHERE r.rank > 0;

CREATE VIEW postings AS
SELECT topic, item_id, arg_max(cell, sequence) AS cell,
    epoch(arg_max(starts, sequence)) AS starts_s,
    epoch(arg_max(due, sequence)) + {REPORTING_DELAY_S} AS due_s
FROM events WHERE kind = 'posted' GROUP BY ALL;
"""


class LogReader:
    """Runs SQL on the raw `responses` and `events`, and on three tables derived from them.

    Those are `requests`, `postings`, and `outcomes`, which has a row for each listed item. With
    `complete`, every outcome counts as known, however recent.
    """

    def __init__(self, folder: Path, *, complete: bool = False, needs_events: bool = True) -> None:
        self.folder = folder
        self._complete = complete
        self._db = connect()
        if not folder.is_dir():
            message = f"{folder} is no folder of logs. `shunlu logs import` makes one of a table."
            raise InvalidInput("BAD_LOGS", message)
        self._open(RESPONSES, _NEEDED[RESPONSES].split())
        if needs_events or files_of(folder, EVENTS):
            self._open(EVENTS, _NEEDED[EVENTS].split())
        else:
            self._run(_NO_EVENTS)
        self._run(_VIEWS)
        if needs_events and not self.one("SELECT count() FROM reactions"):
            raise self._lacks(EVENTS)

    @property
    def is_sorted(self) -> str:
        """Returns the SQL condition that a response's list was sorted, and not ranked."""
        return "coalesce(sort_by, '') != ''" if "sort_by" in self.response_columns else "false"

    @cached_property
    def end_s(self) -> float:
        """Returns the time up to which outcomes are known."""
        if self._complete:
            return math.inf
        latest = "SELECT max(time) FROM responses UNION ALL SELECT max(arrived) FROM events"
        return float(self.one(f"SELECT epoch(max(t)) FROM ({latest}) AS times(t)"))

    @cached_property
    def simulated(self) -> bool:
        return bool(self.one("SELECT bool_or(simulated) FROM responses"))

    @cached_property
    def response_columns(self) -> list[str]:
        return self._db.sql(f"FROM {RESPONSES}").columns

    def one(self, sql: str, **values: object) -> Any:
        """Returns the first cell of the query's result."""
        return self._run(sql, values).fetchall()[0][0]

    def columns(self, sql: str, **values: object) -> dict[str, NDArray[Any]]:
        """Returns the query's columns by name. A null number becomes NaN."""
        arrays: dict[str, Any] = self._run(sql, values).fetchnumpy()
        return {
            name: np.ma.filled(array, np.nan) if array.dtype.kind == "f" else np.asarray(array)
            for name, array in arrays.items()
        }

    def journal(self) -> Iterator[tuple[int, float, list[Event]]]:
        """Replays the journal in the server's order: each entry's sequence, arrival and events."""
        # The order within an entry matters too, and a sort by sequence alone would not keep it.
        rows = self._run(
            """SELECT sequence, epoch(arrived), kind, coalesce(epoch(time), 'inf'), item_id, topic,
                request_id, user_id, cell, position,
                coalesce(figure_1, 'nan'), coalesce(figure_2, 'nan')
            FROM events ORDER BY sequence, row_number() OVER ()"""
        ).fetchall()
        for (sequence, arrived_s), entry in groupby(rows, lambda row: row[:2]):
            yield sequence, arrived_s, [_event(row) for row in entry]

    def _open(self, table: str, needed: Sequence[str]) -> None:
        files = files_of(self.folder, table)
        if not files:
            raise self._lacks(table)
        try:
            rows = self._db.read_parquet(files, union_by_name=True)
        except duckdb.Error as error:
            raise self._unreadable(error) from error
        if missing := [name for name in needed if name not in rows.columns]:
            message = f"{self.folder / table} lacks the columns {', '.join(missing)}."
            raise InvalidInput("MISSING_COLUMN", message)
        rows.create_view(table)
        if (self.one(f"SELECT max(format_version) FROM {table}") or 0) > FORMAT_VERSION:
            raise InvalidInput("BAD_LOGS", f"{self.folder} needs a newer shunlu.")

    def _run(self, sql: str, values: dict[str, object] | None = None) -> duckdb.DuckDBPyConnection:
        try:
            return self._db.execute(sql, values)
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise self._unreadable(error) from error

    def _lacks(self, table: str) -> InvalidInput:
        if table == RESPONSES:
            inner = self.folder / "logs"
            hint = f" Did you mean {inner}?" if inner.is_dir() else ""
            return InvalidInput("NO_ROWS", f"{self.folder} holds no responses.{hint}")
        hint = "The backend reports what was shown and accepted with RecordEvents."
        return InvalidInput("NO_EVENTS", f"{self.folder} holds no events of responses. {hint}")

    def _unreadable(self, error: duckdb.Error) -> InvalidInput:
        hint = "If a server was merging its files just then, try again."
        return InvalidInput("BAD_LOGS", f"{self.folder} cannot be read: {error}. {hint}")


def _event(row: Sequence[Any]) -> Event:
    _, _, kind, time_s, item_id, topic, request_id, user_id, cell, position, first, second = row
    return Event(
        Kind(kind), time_s, item_id, topic, request_id, user_id, cell, position, (first, second)
    )
