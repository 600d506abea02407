"""Tables whose rows go from one place to another: orders, trips and pairs."""

from dataclasses import replace

from shunlu.tables import Column, place_columns

_STARTS = ("origin", "pickup", "o", "start", "from")
_ENDS = ("destination", "dropoff", "d", "dest", "end", "to")
_START_TIMES = (
    "departure_time",
    "pickup_time",
    "pickup_datetime",
    "start_time",
    "earliest",
    "time",
)


def journey_columns(start: str, end: str, *, needs_end: bool = True) -> list[Column]:
    ends = [replace(column, required=needs_end) for column in place_columns(end, *_ENDS)]
    headings = [Column(f"{name}_heading_deg", "number", required=False) for name in (start, end)]
    return [*place_columns(start, *_STARTS), *ends, *headings]


def start_time_column(name: str, *, required: bool = True) -> Column:
    return Column(name, "time", required, _START_TIMES)
