"""Reading a state folder that a server may be using."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.records import Store
from shunlu.store.sqlite import SqliteStore

_FILE = "store.sqlite"


@contextmanager
def snapshot(state: Path) -> Iterator[Store]:
    """A private copy of the store as it is now. The server's writes do not wait for it."""
    if not (state / _FILE).is_file():
        raise InvalidInput("BAD_FILE", f"{state} is no state folder: it has no {_FILE}.")
    with TemporaryDirectory() as folder:
        try:
            with (
                closing(
                    sqlite3.connect(f"{(state / _FILE).resolve().as_uri()}?mode=ro", uri=True)
                ) as source,
                closing(sqlite3.connect(Path(folder, _FILE))) as copy,
            ):
                source.backup(copy)
        except sqlite3.Error as error:
            raise Unavailable("BAD_STATE", f"{state} cannot be read: {error}.") from error
        with closing(SqliteStore(Path(folder))) as store:
            yield store
