"""Filling a new SQLite store from another, with the same sequences."""

from sqlite3 import Connection

from shunlu.store import sqlite_rows as rows
from shunlu.store.dump import Dump, Sequences

_TABLES = "records", "journal"


def last_sequences(connection: Connection) -> Sequences:
    by_table = dict(connection.execute("SELECT name, seq FROM sqlite_sequence"))
    return Sequences(*(by_table.get(table, 0) for table in _TABLES))


def restore(writer: Connection, dump: Dump) -> bool:
    if any(last_sequences(writer)):
        return False
    for records in dump.records():
        rows.put_with_sequences(writer, records)
    for entries in dump.entries():
        values = [(each.sequence, each.arrived_s, each.payload) for each in entries]
        writer.executemany("INSERT INTO journal VALUES (?, ?, ?)", values)
    dump.check_whole()
    writer.execute("DELETE FROM sqlite_sequence")
    counters = zip(_TABLES, dump.last, strict=True)
    writer.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", counters)
    return True
