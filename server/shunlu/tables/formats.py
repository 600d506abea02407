"""Converts any supported file to UTF-8 delimited text, or to Parquet."""

import csv
import glob
import gzip
import hashlib
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory

import charset_normalizer
import duckdb
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from shunlu.errors import InvalidInput
from shunlu.tables.columns import bare
from shunlu.tables.database import connect
from shunlu.tables.delimited import HEADER_WITHIN_ROWS
from shunlu.tables.frames import Frame, TableSource
from shunlu.tables.options import ReadOptions

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
# Left free, the detector takes short GBK for Korean, and Portuguese for Big5.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]


@contextmanager
def plain_file(path: TableSource, expected: Set[str], options: ReadOptions) -> Iterator[Path]:
    """The content, not the suffix, tells the format. The result can be read twice.

    The `expected` column names pick the sheet of a workbook that has several.
    """
    if isinstance(path, Frame):
        with TemporaryDirectory() as folder:
            yield path.write_parquet(Path(folder, "table"))
        return
    with _explained(path), TemporaryDirectory() as folder:
        file = Path(folder, "table")
        if path.is_dir():
            _join_parquet(path, _parts(path), file)
        elif path.is_file():
            file.symlink_to(path.resolve())
        else:
            with path.open("rb") as pipe, file.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if _head(file).startswith(_GZIP):
            with gzip.open(file) as packed, Path(folder, "unpacked").open("wb") as copy:
                shutil.copyfileobj(packed, copy)
            file = Path(copy.name)
        yield _converted(path, file, expected, options)


def is_parquet(file: Path) -> bool:
    return _head(file).startswith(_PARQUET)


def content_digest(path: Path) -> str:
    """Returns the SHA-256 of a file, or of a folder's parts one after another."""
    digest = hashlib.sha256()
    for file in _parts(path) if path.is_dir() else [path]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _converted(path: Path, file: Path, expected: Set[str], options: ReadOptions) -> Path:
    out = file.with_name("converted")
    if is_parquet(file):
        with connect() as db:
            has_int96 = bool(_int96_columns(db, [str(file)]))
        return _join_parquet(path, [file], out) if has_int96 else file
    if _head(file).startswith(_WORKBOOKS):
        return _from_workbook(path, file, out, expected, options)
    if options.encoding or not _is_utf8(file):
        file = _to_utf8(path, file, file.with_name("decoded"), options)
    return _from_json(path, file, out) if _JSON.match(_head(file)) else file


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, duckdb.Error) as error:
        message = f"{path} is cut short or damaged. Copy or export it again."
        raise InvalidInput("BAD_FILE", message) from error
    except OSError as error:
        raise InvalidInput("BAD_FILE", f"{path} cannot be read: {error.strerror}.") from error


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(1024)


def _is_utf8(file: Path) -> bool:
    try:
        with file.open(encoding="utf-8", newline="") as text:
            while text.read(2**20):
                pass
    except UnicodeDecodeError:
        return False
    return b"\0" not in _head(file)  # ASCII in UTF-16 is valid UTF-8, but full of zeros.


def _to_utf8(path: Path, file: Path, out: Path, options: ReadOptions) -> Path:
    encoding = options.encoding
    if not encoding:
        found = charset_normalizer.from_path(file, cp_isolation=_ENCODINGS).best()
        if found is None:
            message = f"{path} is not UTF-8, UTF-16, GB18030 or cp1252 text. Give its --encoding."
            raise InvalidInput("BAD_FILE", message)
        encoding = found.encoding
        if (name := encoding.replace("_", "-")) != "utf-8":
            options.notify(
                f"{path.name} is not UTF-8. It was read as {name}; --encoding changes that."
            )
    try:
        with (
            file.open(encoding=encoding, newline="") as text,
            out.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
    except LookupError:
        message = f"{encoding!r} is not an encoding, such as utf-8, gbk or cp1252."
        raise InvalidInput("BAD_SETTING", message, "--encoding") from None
    except UnicodeError:
        raise InvalidInput("BAD_FILE", f"{path} is not {encoding} text.", "--encoding") from None
    return out


def _from_workbook(
    path: Path, file: Path, out: Path, expected: Set[str], options: ReadOptions
) -> Path:
    try:
        with file.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in every if sheet.height]
    except CalamineError as error:
        message = f"{path} is a zip archive, or a damaged or locked workbook. Unpack or export it."
        raise InvalidInput("BAD_FILE", message) from error
    if len(sheets) > 1:
        names = ", ".join(sheet.name for sheet in sheets)
        sheets = [sheet for sheet in sheets if _has_header(sheet, expected)]
        if len(sheets) != 1:
            message = f"{path} has several sheets: {names}. Save the one to read in its own file."
            raise InvalidInput("BAD_FILE", message)
        options.notify(f"{path.name} has several sheets. Only {sheets[0].name} was read.")
    with out.open("w", encoding="utf-8", newline="") as text:
        for sheet in sheets:
            rows = sheet.to_python(skip_empty_area=False)
            csv.writer(text).writerows(map(_workbook_cell, row) for row in rows)
    return out


def _has_header(sheet: CalamineSheet, expected: Set[str]) -> bool:
    """One name in a row is no header, since a sheet of notes may explain each column."""
    rows = sheet.to_python(nrows=HEADER_WITHIN_ROWS)
    return any(len(expected & {bare(str(cell)) for cell in row}) > 1 for row in rows)


def _workbook_cell(value: object) -> str:
    """A workbook stores the id 14 as 14.0, and keeps 15 digits of a number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, float) and value.is_integer():
        return f"{value:.14e}"
    return value.isoformat() if isinstance(value, datetime | time) else str(value)


def _from_json(path: Path, file: Path, out: Path) -> Path:
    """Every value is read as text, so that ids keep their digits and times their offsets."""
    with connect() as db:
        try:
            # By default, DuckDB takes objects with many or rare keys for maps, and not for rows.
            names = db.execute(
                """FROM read_json(?, sample_size = -1, maximum_depth = 1, records = true,
                    map_inference_threshold = -1, field_appearance_threshold = 0) LIMIT 0""",
                [str(file)],
            ).description
            columns = {name: "VARCHAR" for name, *_ in names}
            db.read_json(str(file), columns=columns).write_parquet(str(out))
        except (duckdb.InvalidInputException, duckdb.BinderException) as error:
            message = f"{path} is not valid JSON Lines, with one object on each line."
            if line := re.search(r"in line (\d+)", str(error)):
                message += f" The fault is near line {line[1]}."
            raise InvalidInput("BAD_FILE", message) from error
    return out


def _parts(folder: Path) -> list[Path]:
    """Spark and Hive mark what is not data with a leading underscore or point."""
    parts = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(name[0] in "_." for name in file.relative_to(folder).parts)
    ]
    if strays := [file.name for file in parts if not is_parquet(file)]:
        message = f"{folder} is a folder, and {strays[0]} in it is not Parquet. Name one file."
        raise InvalidInput("BAD_FILE", message)
    if not parts:
        raise InvalidInput("BAD_FILE", f"{folder} is a folder with no Parquet files.")
    return parts


def _join_parquet(path: Path, parts: Sequence[Path], out: Path) -> Path:
    """Folders such as city=hz become columns. INT96 times are UTC, though they do not say so."""
    names = [glob.escape(str(part)) for part in parts]
    is_partitioned = path.is_dir() and "=" in str(parts[0].parent.relative_to(path))
    with connect() as db:
        in_utc = _int96_columns(db, names)
        rows = db.sql(
            """FROM read_parquet($names, union_by_name = true,
                hive_partitioning = $hive, hive_types_autocast = false)""",
            params={"names": names, "hive": is_partitioned},
        )
        cells = (
            duckdb.SQLExpression(f"#{at}::TIMESTAMPTZ" if name in in_utc else f"#{at}").alias(name)
            for at, name in enumerate(rows.columns, start=1)
        )
        rows.select(*cells).write_parquet(str(out))
    return out


def _int96_columns(db: duckdb.DuckDBPyConnection, files: list[str]) -> set[str]:
    found = db.execute("SELECT name FROM parquet_schema(?) WHERE type = 'INT96'", [files])
    return {name for (name,) in found.fetchall()}
