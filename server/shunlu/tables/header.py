"""For commands that take whatever columns a file has."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shunlu.tables.columns import Column, bare, locate
from shunlu.tables.sheet import load_sheet


def other_columns(
    path: Path, columns: Sequence[Column], renames: Mapping[str, str] = {}
) -> list[str]:
    """The names in the file's header, in order, but for those that stand for `columns`."""
    expected = {bare(name) for c in columns for name in (renames.get(c.name, c.name), *c.synonyms)}
    header = load_sheet(path, expected).header
    taken = locate(path, header, columns, renames).values()
    return [name for position, name in enumerate(header) if name and position not in taken]
