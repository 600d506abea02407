"""What the tables of bookings and of disputes have in common."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tzfpy

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.journeys import Reading, Rows, journey_columns
from shunlu.safety.conversation import Party
from shunlu.tables import Column

TRIP_ID = Column("trip_id", "text", synonyms=("order_id", "booking_id", "ride_id"))
PLACES = [replace(column, required=False) for column in journey_columns("pickup", "dropoff")]
PICKUP_TIME = Column(
    "pickup_time", "time", False, ("pickup_datetime", "departure_time", "start_time", "from_date")
)
ACCEPTED_TIME = Column("accepted_time", "time", False, ("accepted_at",))

_PARTIES = {
    **dict.fromkeys(("driver", "司机", "车主"), Party.DRIVER),
    **dict.fromkeys(("rider", "passenger", "customer", "乘客"), Party.RIDER),
}


def read_beside(path: Path, file: str, columns: Sequence[Column], reading: Reading) -> Rows:
    """A table beside the main one. A rename applies to it if it is written `FILE.OURS`."""
    renames = {ours: name for ours, name in reading.renames.items() if ours.startswith(f"{file}.")}
    return replace(reading, renames=renames).read(path, file, columns)


def party_in(rows: Rows, column: str, row: int) -> Party:
    if party := _PARTIES.get(rows.text(column, row).casefold()):
        return party
    raise InvalidInput("BAD_VALUE", "is neither driver nor rider.", column)


def optional_place(rows: Rows, name: str, row: int) -> Place | None:
    """Blank, or (0, 0), is not known."""
    coordinates = [rows.number(f"{name}_{axis}", row) for axis in ("lat", "lng")]
    return None if None in coordinates or not any(coordinates) else rows.place(name, row)


def with_local_zone(path: Path, file: str, reading: Reading) -> tuple[Reading, list[str]]:
    """Unless a time zone is given, that of the table's pickups."""
    if reading.timezone:
        return reading, []
    # The id helps to find the header of a table that has no places.
    columns = [*PLACES, PICKUP_TIME, TRIP_ID]
    as_text = [c if c in PLACES else replace(c, kind="text", required=False) for c in columns]
    rows = replace(reading, timezone="UTC").read(path, file, as_text)
    pickups = rows.each(lambda row: optional_place(rows, "pickup", row)).values()
    zone = "UTC"
    if known := [(place.lng, place.lat) for place in pickups if place]:
        zone = tzfpy.get_tz(*np.quantile(known, 0.5, axis=0, method="lower")) or zone
    return replace(reading, timezone=zone), [f"Times are in {zone}; --timezone changes that."]
