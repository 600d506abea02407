"""Holds what the readers of bookings and of disputes have in common."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from shunlu.errors import InvalidInput
from shunlu.journeys import journey_columns
from shunlu.safety.chat.model import ChatModel
from shunlu.safety.conversation import Party
from shunlu.tables import Column, ReadOptions, Rows, Source, TableSource, read_rows

TRIP_ID = Column("trip_id", "text", synonyms=("order_id", "booking_id", "ride_id"))
PLACES = [replace(column, required=False) for column in journey_columns("pickup", "dropoff")]
PICKUP_TIME = Column(
    "pickup_time", "time", False, ("pickup_datetime", "departure_time", "start_time", "from_date")
)
ACCEPTED_TIME = Column("accepted_time", "time", False, ("accepted_at",))

PARTIES = {
    **dict.fromkeys(("driver", "司机", "车主"), Party.DRIVER),
    **dict.fromkeys(("rider", "passenger", "customer", "乘客"), Party.RIDER),
}


class SideFiles(NamedTuple):
    """These optional tables join the main one by trip id."""

    labels: TableSource | None = None
    chat: TableSource | None = None
    calls: TableSource | None = None
    positions: TableSource | None = None
    chat_model: ChatModel | None = None
    """It reads the text of `chat` and `calls`, beside the word lists."""


def check_shares_ids(ids: Set[str], main_ids: Sequence[str], flag: str) -> None:
    if ids and ids.isdisjoint(main_ids):
        raise InvalidInput("NO_ROWS", "none of its trip ids is in the main table.", flag)


def read_side_file(
    path: TableSource, file: str, columns: Sequence[Column], reading: ReadOptions
) -> Rows:
    """Reads a side table, to which a rename applies only if it is written `FILE.OURS`."""
    renames, remembered = (
        {ours: theirs for ours, theirs in each.items() if ours.startswith(f"{file}.")}
        for each in (reading.renames, reading.remembered)
    )
    return read_rows(path, file, columns, replace(reading, renames=renames, remembered=remembered))


def party_in(rows: Rows, column: str, row: int) -> Party:
    if party := PARTIES.get(rows.text(column, row).casefold()):
        return party
    raise InvalidInput("BAD_VALUE", "is neither driver nor rider.", column)


def open_in_local_zone(
    path: TableSource, file: str, columns: Sequence[Column], reading: ReadOptions
) -> tuple[Source, list[str]]:
    """Unless a time zone is given, the source's options get that of the table's pickups."""
    source = Source(path, file, columns, reading)
    if reading.timezone:
        return source, []
    zone = source.infer_timezone(*PLACES[:2]) or "UTC"
    source.options = replace(reading, timezone=zone)
    return source, [f"Times are in {zone}; --timezone changes that."]
