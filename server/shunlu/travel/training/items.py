"""Reads the user's table of items."""

from dataclasses import replace
from math import nan

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, Place, checked_place
from shunlu.limits import check_at_most, check_id
from shunlu.tables import Column, ReadOptions, Rows, Source, TableSource, place_columns
from shunlu.tables.columns import bare
from shunlu.travel.actions import FACETS, normalised
from shunlu.travel.catalogue import Item

MAX_ITEMS = 2_000_000
MAX_TAG_COLUMNS = 32
_MAX_TAG_CHARS = 64

ITEM_ID = Column("item_id", "text", synonyms=("item", "product_id", "poi_id", "venue_id"))
ATTRIBUTES = [
    *(replace(column, required=False) for column in place_columns("")),
    Column("category", "text", False, ("category_id",)),
    Column("destination", "text", False, ("destination_id", "city")),
    Column("activity", "text", False),
    Column("price", "number", False),
]
ITEM_COLUMNS = [
    replace(ITEM_ID, synonyms=(*ITEM_ID.synonyms, "id")),
    *ATTRIBUTES,
    Column("available", "boolean", False),
    Column("available_from", "time", False),
    Column("available_until", "time", False),
]


def read_items(path: TableSource, reading: ReadOptions) -> tuple[list[Item], list[str]]:
    """Returns the items, sorted by id, and notes. Each extra column becomes a tag."""
    source = Source(path, "items", ITEM_COLUMNS, reading)
    others = source.other_columns(ITEM_COLUMNS)
    tagged = [Column(name, "text", False) for name in others[:MAX_TAG_COLUMNS]]
    rows = Rows(source, [*ITEM_COLUMNS, *tagged])
    check_at_most(len(rows), MAX_ITEMS, "items", path.name)
    seen: set[str] = set()

    def item(row: int) -> Item:
        item_id = rows.text("item_id", row)
        check_id(item_id, "item_id")
        if item_id in seen:
            raise InvalidInput("REPEATED_ITEM", f"an earlier row has {item_id!r}.", "item_id")
        cells = ((column.name, normalised(rows.text(column.name, row))) for column in tagged)
        found = Item(
            item_id,
            place_in(rows, row, reading.datum),
            *topics_in(rows, row),
            price=rows.number("price", row),
            available=rows.number("available", row) != 0,
            from_s=rows.number("available_from", row),
            until_s=rows.number("available_until", row),
            tags=tuple(f"{bare(k)}={v}" for k, v in cells if 0 < len(v) <= _MAX_TAG_CHARS),
        )
        seen.add(item_id)
        return found

    items = sorted(rows.each(item).values(), key=lambda each: each.id)
    rows.require_some()
    notes = rows.summary()
    if tagged:
        notes.append(f"Read as the items' tags: {', '.join(column.name for column in tagged)}.")
    if unread := others[MAX_TAG_COLUMNS:]:
        notes.append(f"Not read, past {MAX_TAG_COLUMNS} tags: {', '.join(unread)}.")
    return items, notes


def place_in(rows: Rows, row: int, datum: Datum) -> Place | None:
    lat, lng = rows.number("lat", row), rows.number("lng", row)
    if not lat and not lng:  # Exports write (0, 0) for no place.
        return None
    return checked_place(
        nan if lat is None else lat, nan if lng is None else lng, None, datum, "lat"
    )


def topics_in(rows: Rows, row: int) -> tuple[str, str, str]:
    category, destination, activity = (normalised(rows.text(facet, row)) for facet in FACETS)
    return category, destination, activity
