"""How subsidies keep their state in the store."""

from collections.abc import Iterator

import msgspec

from shunlu.store.records import Record, Store

MAX_CAMPAIGN_DAYS = 92
# Whatever is known of a campaign must outlast it.
KEPT_S = (MAX_CAMPAIGN_DAYS + 8) * 86_400
_PAGE = 5000


def kind_of(what: str) -> str:
    """The kind carries the version of the payload's format."""
    return f"subsidy_{what}_1"


def record_of(kind: str, id: str, value: object, from_s: float) -> Record:
    until_s = from_s + KEPT_S
    return Record(kind, id, 0, msgspec.msgpack.encode(value), until_s, until_s)


def every_record(store: Store, kind: str, now_s: float) -> Iterator[Record]:
    after_id = ""
    while page := store.page(kind, after_id, _PAGE, now_s):
        yield from page
        after_id = page[-1].id
