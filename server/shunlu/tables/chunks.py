"""A table of any length, read and written a chunk at a time."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from shunlu.tables.columns import Column, locate
from shunlu.tables.database import Values, connect
from shunlu.tables.delimited import split_rows
from shunlu.tables.formats import is_parquet, plain_file
from shunlu.tables.frames import TableSource
from shunlu.tables.options import ReadOptions
from shunlu.tables.raw import RawTable, header_of, raw_of_rows
from shunlu.tables.table import Table
from shunlu.tables.writing import join_parts, scratch_beside

CELLS_IN_A_CHUNK = 1_000_000


def read_chunks(path: TableSource, names: Sequence[str], options: ReadOptions) -> Iterator[Table]:
    """Yields at least one chunk. The named columns are text, and optional."""
    columns = [Column(name, "text", required=False) for name in names]
    options.check_renames(data=columns)
    expected = options.expected_names("data", columns)
    with plain_file(path, expected, options) as file:
        for raw in (
            _parquet_chunks(file) if is_parquet(file) else _text_chunks(path, file, expected)
        ):
            renames = options.renames_for("data", raw.header)
            yield Table(path, raw, locate(path, raw.header, columns, renames))


class ChunkWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.parts: list[Path] = []

    def add(self, chunk: Table, added: Mapping[str, Values]) -> None:
        self.parts.append(self._folder / f"{len(self.parts)}.parquet")
        chunk.write_with(self.parts[-1], added)


@contextmanager
def writing_chunks(path: Path) -> Iterator[ChunkWriter]:
    """The file appears when the block ends well."""
    with scratch_beside(path) as folder:
        writer = ChunkWriter(folder)
        yield writer
        join_parts(path, writer.parts)


def _rows_in_a_chunk(header: Sequence[str]) -> int:
    return max(CELLS_IN_A_CHUNK // len(header), 1)


def _parquet_chunks(file: Path) -> Iterator[RawTable]:
    with connect() as db:
        whole = db.read_parquet(str(file), hive_partitioning=False)
        header, count = whole.columns, len(whole)
    size, names = _rows_in_a_chunk(header), [f"c{i}" for i in range(len(header))]
    # DuckDB's own numbers let it skip to a chunk, unless a column of the user's hides them.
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
            f"""CREATE TABLE chunk ({", ".join(names)}) AS
            FROM read_parquet($file, hive_partitioning = false) {span}""",
            {"file": str(file), "start": start, "size": size},
        )
        db.execute(f"CREATE VIEW raw AS FROM chunk WHERE {is_filled}")
        filled = db.sql(f"SELECT {is_filled} AS filled FROM chunk").fetchnumpy()["filled"]
        yield RawTable(db, header, np.flatnonzero(filled) + start + 1, {})


def _text_chunks(path: TableSource, file: Path, expected: Set[str]) -> Iterator[RawTable]:
    kept = _kept_columns(path, file, expected)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = split_rows(lines, expected)
        header = header_of(path, rows)
        size = _rows_in_a_chunk(header)
        while True:
            raw = raw_of_rows(header, islice(rows, size), kept)
            yield raw
            if len(raw.row_numbers) < size:
                return


def _kept_columns(path: TableSource, file: Path, expected: Set[str]) -> list[int]:
    """A column without a name stays if any row fills it, and all chunks must agree on that."""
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
