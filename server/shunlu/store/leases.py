"""Work that one process at a time should do, such as copying the journal to the logs."""

from collections.abc import Iterator
from contextlib import contextmanager

from shunlu.store.records import Record, Store

_KIND = "turn"
# After that, its holder is taken for dead.
_LONGEST_S = 60


@contextmanager
def lease(store: Store, name: str, now_s: float) -> Iterator[bool]:
    """Tells whether this process got the lease. It never waits."""
    if not store.is_shared:
        yield True
        return
    held = store.read(_KIND, [name], now_s).get(name)
    ours = Record(_KIND, name, 0, b"", now_s + _LONGEST_S, 0)
    read = {(_KIND, name): held.sequence if held else 0}
    # On a full disk too, since the work may be what frees room.
    if (held and held.is_live(now_s)) or store.commit(read, [ours], now_s, may_use_reserve=True):
        yield False
        return
    try:
        yield True
    finally:
        store.write([Record(_KIND, name, 0, None, 0, 0)], now_s)
