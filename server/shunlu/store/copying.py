"""Moving everything from one store to another, of either kind."""

from contextlib import closing
from pathlib import Path

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.dump import Dump
from shunlu.store.redis import RedisStore
from shunlu.store.redis_scripts import LEASE_S
from shunlu.store.sqlite import SqliteStore
from shunlu.store.sqlite_database import FILE_NAME

Location = Path | str
"""A state folder, or a URL."""


def copy_store(source: Location, target: Location, *, trusts_target: bool = False) -> Dump:
    """No server may be using either, and the target must be new. The source is left as it is."""
    if source == target:
        raise InvalidInput("BAD_SETTING", "The source and the target are the same store.")
    if isinstance(source, Path) and not (source / FILE_NAME).is_file():
        raise InvalidInput("BAD_FILE", f"{source} is no state folder: it has no {FILE_NAME}.")
    # The source is only read, so its durability settings do not matter.
    with closing(_opened(source, is_trusted=True)) as old:
        dump = Dump(old)
        if not any(dump.last):
            raise InvalidInput("BAD_STATE", "The source is empty: nothing was ever written to it.")
        with closing(_opened(target, is_trusted=trusts_target)) as new:
            if not new.restore(dump):
                message = "The target has been written to. Give a new folder or an empty database."
                raise InvalidInput("BAD_STATE", message)
    return dump


def _opened(location: Location, *, is_trusted: bool) -> SqliteStore | RedisStore:
    if isinstance(location, Path):
        return SqliteStore(location)
    store = RedisStore(location, is_trusted=is_trusted)
    if store.has_other_users():
        store.close()
        message = (
            f"another process is using {store.link.name}. Stop its servers. One that was killed "
            f"counts for {LEASE_S} seconds more."
        )
        raise Unavailable("STATE_IN_USE", message)
    return store
