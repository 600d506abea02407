"""What the functions that plan coupons, campaigns and subsidies share."""

from collections.abc import Callable
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shunlu.api.results import TableResult, WriteReports
from shunlu.api.run import Run
from shunlu.errors import InvalidInput
from shunlu.tables.frames import read_frame
from shunlu.tables.times import parse_time
from shunlu.zones import time_zone

if TYPE_CHECKING:
    from pandas import DataFrame

TimeLike: TypeAlias = str | date
"""A time is ISO text, a date or a datetime. One without a zone is in the option `timezone`."""


class LazyTableResult(TableResult):
    """A plan may have millions of rows, so its table is made only when it is asked for."""

    def __init__(
        self,
        run: Run,
        write_table: Callable[[Path], None],
        write_reports: WriteReports | None = None,
    ) -> None:
        super().__init__(run, run.output(None), write_reports)
        self._write_table = write_table

    @cached_property
    def table(self) -> "DataFrame":
        self._write_table(self._file)
        return read_frame(self._file)


def time_s(time: TimeLike | None, timezone: str | None, flag: str, default_s: float) -> float:
    zone = time_zone(timezone or "UTC", "--timezone")
    text = time.isoformat() if isinstance(time, date) else time
    try:
        return parse_time(text.strip(), zone, None) if text else default_s
    except ValueError as error:
        message = f"{text!r} is not a clear time. Write it as 2027-01-31 or 2027-01-31T18:00."
        raise InvalidInput("BAD_TIME", message, flag) from error
