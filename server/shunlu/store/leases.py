"""Leases let one process at a time do a job, such as copying the journal to the logs."""

from collections.abc import Iterator
from contextlib import contextmanager

from shunlu.store.records import Record, Store

_KIND = "turn"
# A lease expires, in case its holder has died.
_TIME_TO_LIVE_S = 60


@contextmanager
def lease(store: Store, name: str, now_s: float) -> Iterator[bool]:
    """Tells whether this process got the lease. It never waits."""
    if not store.is_shared:
        yield True
        return
    held = store.read(_KIND, [name], now_s).get(name)
    ours = Record(_KIND, name, 0, b"", now_s + _TIME_TO_LIVE_S, 0)
    read = {(_KIND, name): held.sequence if held else 0}
    # A lease may use the reserve, since its job may be what frees disk space.
    if (held and held.is_live(now_s)) or store.commit(read, [ours], now_s, may_use_reserve=True):
        yield False
        return
    try:
        yield True
    finally:
        store.write([Record(_KIND, name, 0, None, 0, 0)], now_s)
