"""Reads the user's table of actions: cleaned, sorted by time, and with its faults counted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import msgspec

from shunlu.errors import InvalidInput
from shunlu.learning.split import split_by_time
from shunlu.limits import check_id
from shunlu.tables import Column, ReadOptions, Rows, TableSource, read_rows
from shunlu.tables.columns import bare
from shunlu.tables.lists import parse_list
from shunlu.travel.actions import INTERACTIONS, Action, ActionKind, Purpose, checked, normalised
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.travel.training.items import (
    ATTRIBUTES,
    ITEM_COLUMNS,
    ITEM_ID,
    place_in,
    read_items,
    topics_in,
)
from shunlu.travel.traveller import identity

COLUMNS = [
    Column("user_id", "text", synonyms=("user", "uid", "visitor_id", "customer_id")),
    replace(ITEM_ID, required=False),
    Column("time", "time", synonyms=("timestamp", "event_time", "datetime", "date")),
    Column("action", "text", False, ("kind", "event", "event_type", "action_type", "behavior")),
    *ATTRIBUTES,
    Column("start_time", "time", False, ("start_date", "check_in")),
    Column("end_time", "time", False, ("end_date", "check_out")),
    Column("purpose", "text", False),
    Column("traits", "text", False),
]
KINDS = {kind.name.lower(): kind for kind in ActionKind}
_SYNONYMS = {
    ActionKind.VIEW: ("impression", "shown", "exposure"),
    ActionKind.CLICK: ("pv", "pageview"),
    ActionKind.CART: ("addtocart",),
    ActionKind.WISH: ("wishlist", "fav", "favorite", "favourite", "collect"),
    ActionKind.BUY: ("purchase", "book", "booking", "order", "transaction"),
    ActionKind.VISIT: ("checkin",),
}
_SPELLINGS = KINDS | {name: kind for kind, names in _SYNONYMS.items() for name in names}
_PURPOSES = {"": Purpose.UNKNOWN, "business": Purpose.BUSINESS, "leisure": Purpose.LEISURE}

Entry = tuple[str, Action]


@dataclass(frozen=True)
class ActionLog:
    entries: Sequence[Entry]
    """Each entry is a user's id and an action, in order of time."""
    catalogue: Catalogue
    counts: Mapping[str, int]
    """These count the rows that were read, and those with each kind of fault."""
    notes: Sequence[str]

    def kinds(self) -> set[ActionKind]:
        return {action.kind for _, action in self.entries}

    def split_s(self, share: float) -> float:
        """Returns the first time after the earliest `share` of interactions with known items."""
        known = (action for _, action in self.entries if action.item_id in self.catalogue.rows)
        times_s = [action.time_s for action in known if action.kind in INTERACTIONS]
        earlier, later = split_by_time(times_s, [share])
        if not len(earlier):
            raise InvalidInput("NO_EXAMPLES", "The log has too few distinct times to be split.")
        return times_s[int(later[0])]

    def before(self, time_s: float) -> "ActionLog":
        return replace(self, entries=[each for each in self.entries if each[1].time_s < time_s])


def read_log(
    path: TableSource,
    items: TableSource | None,
    reading: ReadOptions,
    names: Mapping[str, ActionKind] = {},
) -> ActionLog:
    """`names` adds the user's own names of actions. Without `items`, the log supplies them."""
    reading.check_renames(actions=COLUMNS, items=ITEM_COLUMNS)
    listed, notes = read_items(items, reading) if items else ([], [])
    rows = read_rows(path, "actions", COLUMNS, reading)
    by_row = _entries(rows, reading, _SPELLINGS | {bare(k): v for k, v in names.items()})
    notes += [*rows.summary(), *rows.table.left_out()]

    # The order of the file must not decide which of two duplicates is kept.
    order = sorted(by_row, key=lambda row: (*_identity(by_row[row]), repr(by_row[row][1].place)))
    kept = order[:1] + [
        b for a, b in pairwise(order) if _identity(by_row[a]) != _identity(by_row[b])
    ]
    entries = [by_row[row] for row in kept]
    kinds = {action.kind for _, action in entries}
    spellings = map(bare, set(rows.table.texts("action")))
    if not rows.table.has("action"):
        notes.append("The log has no column `action`, so each row counts as a visit.")
    elif ActionKind.CLICK not in kinds and "view" not in names and "view" in spellings:
        # Many logs say "view" when the item's page was opened.
        entries = [(user, _view_as_click(action)) for user, action in entries]
        notes.append(
            "The log has views and no clicks, so its views count as clicks. "
            "If they are impressions, give --action view=view."
        )
    catalogue = Catalogue(listed or _items_in(entries, [rows.number("price", row) for row in kept]))
    counts = {
        "rows": len(rows),
        "set_aside": len(rows.table.problems),
        "repeated": len(order) - len(kept),
        "out_of_order": sum(b[1].time_s < a[1].time_s for a, b in pairwise(by_row.values())),
        **_faults(entries, catalogue),
    }
    if not any(a.kind in INTERACTIONS and a.item_id in catalogue.rows for _, a in entries):
        where = f"an item of {items.name}" if items else "an item"
        raise InvalidInput("NO_ROWS", f"{path} has no click, visit or purchase of {where}.")
    return ActionLog(entries, catalogue, counts, notes)


def _entries(rows: Rows, reading: ReadOptions, kinds: Mapping[str, ActionKind]) -> dict[int, Entry]:
    if not rows.table.has("item_id"):
        message = f"{rows.table.path} has no column item_id. Name yours with --column item_id=NAME."
        raise InvalidInput("MISSING_COLUMN", message)
    kind_of = {cell: kinds.get(bare(cell)) for cell in set(rows.table.texts("action"))}
    if not rows.table.has("action"):
        kind_of = {"": ActionKind.VISIT}

    def entry(row: int) -> Entry:
        user_id, spelling = rows.text("user_id", row), rows.text("action", row)
        check_id(user_id, "user_id")
        if (kind := kind_of[spelling]) is None:
            message = f"{spelling[:40]!r} is none of {', '.join(KINDS)}. Give --action OURS=THEIRS."
            raise InvalidInput("UNKNOWN_ACTION", message, "action")
        if (purpose := _PURPOSES.get(normalised(rows.text("purpose", row)))) is None:
            raise InvalidInput("BAD_VALUE", "is neither business nor leisure.", "purpose")
        action = Action(
            rows.number("time", row) or 0.0,
            kind,
            rows.text("item_id", row),
            place_in(rows, row, reading.datum),
            *topics_in(rows, row),
            start_s=rows.number("start_time", row),
            end_s=rows.number("end_time", row),
            purpose=purpose,
            traits=tuple(filter(None, map(normalised, parse_list(rows.text("traits", row), "|")))),
        )
        return user_id, checked(action)

    entries = rows.each(entry)
    rows.require_some()
    return entries


def _identity(entry: Entry) -> tuple[object, ...]:
    return *identity(entry[1]), entry[0]


def _view_as_click(action: Action) -> Action:
    return (
        msgspec.structs.replace(action, kind=ActionKind.CLICK)
        if action.kind is ActionKind.VIEW
        else action
    )


def _items_in(entries: Sequence[Entry], prices: Sequence[float | None]) -> list[Item]:
    """Builds a catalogue, taking each attribute from the earliest row that has it."""
    items: dict[str, Item] = {}
    for (_, action), price in zip(entries, prices, strict=True):
        if item_id := action.item_id:
            old = items.get(item_id) or Item(item_id)
            items[item_id] = Item(
                item_id,
                old.place or action.place,
                old.category or action.category,
                old.destination or action.destination,
                old.activity or action.activity,
                price if old.price is None else old.price,
            )
    return [items[item_id] for item_id in sorted(items)]


def _faults(entries: Sequence[Entry], catalogue: Catalogue) -> Counter[str]:
    counts = Counter(unknown_item=0, purchase_without_click=0)
    clicked = set()
    for user_id, action in entries:
        counts["unknown_item"] += bool(action.item_id) and action.item_id not in catalogue.rows
        if action.kind is ActionKind.CLICK:
            clicked.add((user_id, action.item_id))
        elif action.kind is ActionKind.BUY:
            counts["purchase_without_click"] += (user_id, action.item_id) not in clicked
    return counts
