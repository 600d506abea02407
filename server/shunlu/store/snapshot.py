"""Reading a state folder that a server may be using."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.records import Store
from shunlu.store.sqlite import SqliteStore
from shunlu.store.sqlite_database import FILE_NAME


@contextmanager
def snapshot(state: Path) -> Iterator[Store]:
    """Makes a private copy of the store. The server's writes do not wait for it."""
    if not (state / FILE_NAME).is_file():
        raise InvalidInput("BAD_FILE", f"{state} is no state folder: it has no {FILE_NAME}.")
    with TemporaryDirectory() as folder:
        try:
            with (
                closing(
                    sqlite3.connect(f"{(state / FILE_NAME).resolve().as_uri()}?mode=ro", uri=True)
                ) as source,
                closing(sqlite3.connect(Path(folder, FILE_NAME))) as copy,
            ):
                source.backup(copy)
        except sqlite3.Error as error:
            raise Unavailable("BAD_STATE", f"{state} cannot be read: {error}.") from error
        try:
            store = SqliteStore(Path(folder))
        except Unavailable as error:
            # The damage is the original's.
            raise Unavailable(error.reason, str(error).replace(folder, str(state))) from error
        with closing(store):
            yield store
