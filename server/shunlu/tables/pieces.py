"""A table of any length, read and written a piece at a time."""

import gzip
import shutil
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from shunlu.tables.columns import Column, bare, locate
from shunlu.tables.database import Values, connect
from shunlu.tables.delimited import split_rows
from shunlu.tables.sheet import GZIP, PARQUET, Sheet, explained, header_of, sheet_of_rows
from shunlu.tables.table import Table
from shunlu.tables.writing import join_parts, scratch_beside

CELLS_IN_A_PIECE = 1_000_000


def read_pieces(
    path: Path, names: Sequence[str], renames: Mapping[str, str] = {}
) -> Iterator[Table]:
    """One piece at least. The named columns are text, and optional."""
    columns = [Column(name, "text", required=False) for name in names]
    expected = {bare(renames.get(name, name)) for name in names}
    with explained(path), _plain_file(path) as file:
        is_parquet = _starts_with(file, PARQUET)
        for sheet in _parquet_sheets(file) if is_parquet else _text_sheets(path, file, expected):
            yield Table(
                path, sheet, locate(path, sheet.header, columns, renames), {}, sheet.overlong
            )


class PieceWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.parts: list[Path] = []

    def add(self, piece: Table, added: Mapping[str, Values]) -> None:
        self.parts.append(self._folder / f"{len(self.parts)}.parquet")
        piece.write_with(self.parts[-1], added)


@contextmanager
def writing_pieces(path: Path) -> Iterator[PieceWriter]:
    """The file appears when the block ends well."""
    with scratch_beside(path) as folder:
        writer = PieceWriter(folder)
        yield writer
        join_parts(path, writer.parts)


@contextmanager
def _plain_file(path: Path) -> Iterator[Path]:
    """The content under a name that is no pattern, where it can be read twice."""
    with TemporaryDirectory() as folder:
        file, unpacked = Path(folder, "table"), Path(folder, "unpacked")
        if path.is_file():
            file.symlink_to(path.resolve())
        else:
            with path.open("rb") as pipe, file.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if _starts_with(file, GZIP):
            with gzip.open(file) as packed, unpacked.open("wb") as copy:
                shutil.copyfileobj(packed, copy)
            file = unpacked
        yield file


def _starts_with(file: Path, magic: bytes) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(magic)) == magic


def _rows_in_a_piece(header: Sequence[str]) -> int:
    return max(CELLS_IN_A_PIECE // len(header), 1)


def _parquet_sheets(file: Path) -> Iterator[Sheet]:
    with connect() as db:
        whole = db.read_parquet(str(file), hive_partitioning=False)
        header, count = whole.columns, len(whole)
    size, names = _rows_in_a_piece(header), [f"c{i}" for i in range(len(header))]
    # DuckDB's own numbers let it skip to a piece, unless a column of the user's hides them.
    is_hidden = "file_row_number" in map(str.lower, header)
    span = (
        "LIMIT $size OFFSET $start"
        if is_hidden
        else "WHERE file_row_number >= $start AND file_row_number < $start + $size"
    )
    is_filled = " OR ".join(f"{name} IS NOT NULL" for name in names)
    for start in range(0, max(count, 1), size):
        db = connect()
        db.execute(
            f"""CREATE TABLE piece ({", ".join(names)}) AS
            FROM read_parquet($file, hive_partitioning = false) {span}""",
            {"file": str(file), "start": start, "size": size},
        )
        db.execute(f"CREATE VIEW sheet AS FROM piece WHERE {is_filled}")
        filled = db.sql(f"SELECT {is_filled} AS filled FROM piece").fetchnumpy()["filled"]
        yield Sheet(db, header, np.flatnonzero(filled) + start + 1, {})


def _text_sheets(path: Path, file: Path, expected: Set[str]) -> Iterator[Sheet]:
    kept = _kept_columns(path, file, expected)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = split_rows(lines, expected)
        header = header_of(path, rows)
        size = _rows_in_a_piece(header)
        while True:
            sheet = sheet_of_rows(header, islice(rows, size), kept)
            yield sheet
            if len(sheet.row_numbers) < size:
                return


def _kept_columns(path: Path, file: Path, expected: Set[str]) -> list[int]:
    """One without a name stays if any row fills it, and all pieces must agree on that."""
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = split_rows(lines, expected)
        header = header_of(path, rows)
        last = len(header) - 1
        empty = [at for at, name in enumerate(header) if not name]
        for _, row in rows:
            if not empty:
                break
            # The last column takes in any extra fields.
            empty = [at for at in empty if not any(row[at : None if at == last else at + 1])]
    return [at for at in range(len(header)) if at not in empty]
