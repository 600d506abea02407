"""What the functions that plan coupons, campaigns and subsidies share."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from shunlu.api.results import TableResult, WriteReports
from shunlu.api.run import Run, TableLike, check_between, source_of
from shunlu.errors import InvalidInput
from shunlu.incentives.planning.audience import USER_ID
from shunlu.incentives.planning.campaigns import eligibility
from shunlu.tables import ReadOptions
from shunlu.tables.frames import read_frame
from shunlu.tables.times import parse_time
from shunlu.units import DAY_S
from shunlu.zones import time_zone

if TYPE_CHECKING:
    from pandas import DataFrame

TimeLike: TypeAlias = str | date
"""A time is ISO text, a date or a datetime. One without a zone is in the option `timezone`."""

EXCLUSION_FILES = {"contacted": eligibility.CONTACT_COLUMNS, "opt_out": (USER_ID,)}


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


class Exclusions(NamedTuple):
    """These rules keep users out of a campaign. Those of the campaigns beside `folder` cool off."""

    opt_out: "TableLike | None"
    contacted: "TableLike | None"
    folder: Path | None
    send_s: float
    cooling_off_days: float

    def of(self, user_ids: Sequence[str], reading: ReadOptions) -> list[eligibility.Exclusion]:
        check_between(self.cooling_off_days, 0, math.inf, "--cooling-off-days")
        rest_s, found = self.cooling_off_days * DAY_S, []
        if refusals := source_of(self.opt_out, "opt_out"):
            found += eligibility.opted_out(refusals, reading, user_ids)
        if contacts := source_of(self.contacted, "contacted"):
            found.append(eligibility.contacted(contacts, reading, self.send_s, rest_s))
        if self.folder:
            found += eligibility.in_other_campaigns(self.folder, self.send_s, rest_s)
        return found


def time_s(time: TimeLike | None, timezone: str | None, flag: str, default_s: float) -> float:
    zone = time_zone(timezone or "UTC", "--timezone")
    text = time.isoformat() if isinstance(time, date) else time
    try:
        return parse_time(text.strip(), zone, None) if text else default_s
    except ValueError as error:
        message = f"{text!r} is not a clear time. Write it as 2027-01-31 or 2027-01-31T18:00."
        raise InvalidInput("BAD_TIME", message, flag) from error
