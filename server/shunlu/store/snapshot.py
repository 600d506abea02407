"""Reads a state folder that a server may be using."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shunlu.errors import Unavailable
from shunlu.store.records import Store
from shunlu.store.sqlite import SqliteStore
from shunlu.store.state_folder import FILE_NAME, check_has_store


@contextmanager
def snapshot(state: Path) -> Iterator[Store]:
    """Makes a private copy of the store. The server's writes do not wait for it."""
    check_has_store(state)
    read_only = f"{(state / FILE_NAME).resolve().as_uri()}?mode=ro"
    with TemporaryDirectory() as folder:
        try:
            with (
                closing(sqlite3.connect(read_only, uri=True)) as source,
                closing(sqlite3.connect(Path(folder, FILE_NAME))) as copy,
            ):
                source.backup(copy)
        except sqlite3.Error as error:
            raise Unavailable("BAD_STATE", f"{state} cannot be read: {error}.") from error
        try:
            store = SqliteStore(Path(folder))
        except Unavailable as error:
            # The message should name the damaged original, and not the copy.
            raise Unavailable(error.reason, str(error).replace(folder, str(state))) from error
        with closing(store):
            yield store
