"""Copies a whole store to a new one, in SQLite or in Redis."""

from contextlib import closing
from pathlib import Path

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.dump import Dump
from shunlu.store.redis import RedisStore
from shunlu.store.redis_scripts import LEASE_S
from shunlu.store.sqlite import SqliteStore
from shunlu.store.state_folder import check_has_store

Location = Path | str
"""A store's location is a state folder or a URL."""


def copy_store(source: Location, target: Location, *, trusts_target: bool = False) -> Dump:
    """Copies the source to a new target. No server may be using either store."""
    if source == target:
        raise InvalidInput("BAD_SETTING", "The source and the target are the same store.")
    if isinstance(source, Path):
        check_has_store(source)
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
    if store.has_other_clients():
        store.close()
        message = (
            f"another process is using {store.connection.name}. Stop its servers. One that was "
            f"killed counts for {LEASE_S} seconds more."
        )
        raise Unavailable("STATE_IN_USE", message)
    return store
