"""What every function of the Python API shares: its tables, its options and what it says."""

import shutil
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, overload

from shunlu.errors import InvalidInput
from shunlu.geo import Datum
from shunlu.plain_text import aligned
from shunlu.tables import DateOrder, Frame, ReadOptions, TableSource, check_output
from shunlu.terminal import echo, progress_bar
from shunlu.zones import time_zone

if TYPE_CHECKING:
    from pandas import DataFrame

PathName: TypeAlias = str | PathLike[str]
TableLike: TypeAlias = "DataFrame | PathName"
"""A table is a DataFrame, or the path of a file that the commands read."""


class Options(TypedDict, total=False):
    """Every function takes these keywords. All but `quiet` are flags of docs/files.md."""

    columns: Mapping[str, str]
    """This maps our names of columns to the table's, as `--column OURS=THEIRS` does."""
    timezone: str | None
    date_order: DateOrder | None
    encoding: str | None
    datum: Literal["wgs84", "gcj02", "bd09"] | None
    quiet: bool
    """With this, nothing is printed. The result's `notes` still have every line."""


@dataclass(eq=False)
class Run:
    """One call of a function of the API. It is built as `Run(**options)`."""

    columns: Mapping[str, str] = field(default_factory=dict)
    timezone: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    datum: Literal["wgs84", "gcj02", "bd09"] | None = None
    quiet: bool = False
    notes: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            message = "must be a dict from our names to yours, such as {'time': 'created_at'}."
            raise InvalidInput("BAD_SETTING", message, "columns")
        # A DataFrame's columns may be named by numbers.
        self.columns = {ours: str(theirs) for ours, theirs in self.columns.items()}
        check_choice(self.date_order, ("dmy", "mdy"), "--date-order")
        check_choice(self.datum, [datum.value for datum in Datum], "--datum")

    def reading(
        self,
        default_zone: str = "UTC",
        datum: str | None = None,
        remembered: Mapping[str, str] = {},
    ) -> ReadOptions:
        """With "" as `default_zone`, the reader takes the zone from the table's places.

        `datum` is the setting's, which the option overrides. `remembered` are a model's columns.
        """
        if self.timezone:
            time_zone(self.timezone, "--timezone")
        return ReadOptions(
            timezone=self.timezone or default_zone,
            renames=dict(self.columns),
            date_order=self.date_order,
            datum=Datum(self.datum or datum or "wgs84"),
            encoding=self.encoding,
            notify=cache(self.say),  # A file that is opened twice is mentioned once.
            remembered=remembered,
        )

    def say(self, line: object = "") -> None:
        self.notes.append(str(line))
        if not self.quiet:
            echo(line)

    def say_lines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.say(line)

    def say_table(self, rows: Sequence[Sequence[str]]) -> None:
        self.say_lines(aligned(rows))

    def progress(
        self, title: str, total: int | None = None
    ) -> AbstractContextManager[Callable[[], None]]:
        return nullcontext(lambda: None) if self.quiet else progress_bar(title, total)

    def output(self, out: PathName | None) -> Path:
        """Returns where to write a table: `out`, or else a file that lasts as long as this run."""
        if (file := path_of(out)) is None:
            return self.scratch() / "table.parquet"
        check_output(file)
        return file

    def scratch(self) -> Path:
        """Returns a new folder, which is deleted with this run."""
        folder = mkdtemp(prefix="shunlu-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


@overload
def source_of(table: TableLike, name: str) -> TableSource: ...
@overload
def source_of(table: "TableLike | None", name: str) -> TableSource | None: ...
def source_of(table: "TableLike | None", name: str) -> TableSource | None:
    """`name` is the parameter's, by which messages call a DataFrame."""
    if table is None or isinstance(table, str | PathLike):
        return path_of(table)
    from pandas import DataFrame

    if not isinstance(table, DataFrame):
        message = f"is a {type(table).__name__}, and not a pandas DataFrame or a path."
        raise InvalidInput("BAD_FILE", message, name)
    return Frame(name, table)


def check_between(value: float | None, low: float, high: float, flag: str) -> None:
    """Holds a Python caller to a flag's range. None stands for the default."""
    if value is not None and not low <= value <= high:
        raise InvalidInput("BAD_SETTING", f"{value} is not from {low:,} to {high:,}.", flag)


def check_choice(value: str | None, choices: Sequence[str], flag: str) -> None:
    if value is not None and value not in choices:
        raise InvalidInput("BAD_SETTING", f"{value!r} is none of {', '.join(choices)}.", flag)


def check_whole(value: int, low: int, high: int, flag: str) -> None:
    if not isinstance(value, Integral):
        raise InvalidInput("BAD_SETTING", f"{value!r} is not a whole number.", flag)
    check_between(value, low, high, flag)


def check_seed(seed: int) -> None:
    check_whole(seed, 0, 2**31 - 1, "--seed")


def check_page(out: PathName | None, flag: str = "--out") -> None:
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InvalidInput("BAD_OUTPUT", f"{out} must end in .html.", flag)


def check_map_page(page: Path | None) -> None:
    """Refuses another file, since a user who takes `--map` for the road map must not lose it."""
    if page and page.suffix.lower() not in (".html", ".htm"):
        message = f"{page} must end in .html. It is the page to write; --roads is the map to read."
        raise InvalidInput("BAD_OUTPUT", message, "--map")


@overload
def path_of(name: PathName) -> Path: ...
@overload
def path_of(name: PathName | None) -> Path | None: ...
def path_of(name: PathName | None) -> Path | None:
    return None if name is None else Path(name).expanduser()


def names_of(names: str | Iterable[str] | None) -> list[str]:
    """Takes a list of names, or one text with commas between them, as a flag does."""
    if not isinstance(names, str):
        return [] if names is None else list(map(str, names))
    return [name.strip() for name in names.split(",") if name.strip()]
