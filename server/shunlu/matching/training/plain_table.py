"""Examples from a plain table of groups, labels and features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import fit_schema
from shunlu.learning.examples import MAX_GRADE, Examples, Split
from shunlu.tables import Column, DateOrder, Table, other_columns, read_table, summarise_problems
from shunlu.tables.columns import bare
from shunlu.tables.numbers import parse_boolean, parse_integer

FITTING_SHARE, TUNING_SHARE = 0.6, 0.2
FITTING_SHARE_BESIDE_TEST_FILE = 0.8
NAMES_LISTED = 40


@dataclass(frozen=True)
class _Roles:
    """The columns that are not features."""

    group: str
    label: str
    time: str | None
    position: str | None

    def __post_init__(self) -> None:
        if len({bare(column.name) for column in self.columns()}) < len(self.columns()):
            message = "The group, label, time and position must be different columns."
            raise InvalidInput("DUPLICATE_COLUMN", message)

    def columns(self) -> list[Column]:
        columns = [Column(self.group, "text"), Column(self.label, "text")]
        columns += [Column(self.time, "time")] if self.time else []
        return columns + ([Column(self.position, "integer")] if self.position else [])


@dataclass(frozen=True)
class _Rows:
    """A file's usable rows, with each group's together and the groups in order."""

    table: Table
    indices: NDArray[np.int64]
    groups: NDArray[np.int64]
    grades: NDArray[np.int64]


def read_split(
    path: Path,
    *,
    group: str = "group",
    label: str = "label",
    features: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    time: str | None = None,
    position: str | None = None,
    test: Path | None = None,
    renames: Mapping[str, str] = {},
    timezone: str = "UTC",
    date_order: DateOrder | None = None,
) -> tuple[Split, list[str]]:
    """Also gives lines for the user. A label is a grade from 0, and any above 0 is a yes.

    Without `features`, every other column is one.
    """
    asked = _Roles(group, label, time, position)
    others = other_columns(path, asked.columns(), renames)
    roles = _Roles(
        renames.get(group, group),
        renames.get(label, label),
        time and renames.get(time, time),
        position and renames.get(position, position),
    )
    names = _among([renames.get(name, name) for name in features or ()], others, path) or others
    declared = _among([renames.get(name, name) for name in categorical], names, path)
    if not names:
        raise InvalidInput("NO_FEATURES", f"{path} has no columns to use as features.")

    columns = [*roles.columns(), *(Column(name, "text", required=False) for name in names)]
    files, lines = [], []
    for file in [path, test] if test else [path]:
        table = read_table(file, columns, timezone=timezone, date_order=date_order)
        if absent := [name for name in names if not table.has(name)]:
            raise InvalidInput("MISSING_COLUMN", f"{file} has no column {_listed(absent)}.")
        files.append(_usable_rows(table, roles))
        lines += summarise_problems(file, table.row_numbers, table.problems)
        if not len(files[-1].indices):
            raise InvalidInput("NO_EXAMPLES", "\n".join([f"{file} has no usable rows.", *lines]))

    # Both files at once, so that a word has the same code in each.
    cells = {name: [c for rows in files for c in _cells(rows, name)] for name in names}
    schema = fit_schema(cells, set(declared))
    parsed = schema.encode(cells)
    whole, *testing = (
        Examples(
            values,
            tuple(names),
            frozenset(schema.codes),
            rows.groups,
            rows.grades,
            rows.grades > 0,
            _positions(rows, roles),
        )
        for rows, values in zip(
            files, np.split(parsed.values, [len(files[0].indices)]), strict=False
        )
    )
    if testing:
        split = Split(*whole.cut(FITTING_SHARE_BESIDE_TEST_FILE), *testing)
    else:
        split = Split(*whole.cut(FITTING_SHARE, TUNING_SHARE))
    return split, [*lines, *parsed.notes, *_describe(split, roles, test)]


def _among(asked: Sequence[str], names: Sequence[str], path: Path) -> list[str]:
    """The names as the file spells them."""
    spellings = {bare(name): name for name in names}
    found = [name if name in names else spellings.get(bare(name), "") for name in asked]
    if "" in found:
        raise InvalidInput(
            "MISSING_COLUMN",
            f"{asked[found.index('')]} is not among the features of {path}: {_listed(names)}.",
        )
    return list(dict.fromkeys(found))


def _usable_rows(table: Table, roles: _Roles) -> _Rows:
    grades = np.array([_grade(cell) for cell in table.texts(roles.label)], np.int64)
    checks = [(roles.label, grades < 0, f"is not yes, no or a grade from 0 to {MAX_GRADE}")]
    if roles.position:
        positions = table.numbers(roles.position)
        checks += [(roles.position, (positions < 1) | (positions > 1e9), "is not a place from 1")]
    for name, is_bad, fault in checks:
        cells = table.texts(name)
        for index in np.flatnonzero(is_bad).tolist():
            problem = InvalidInput("BAD_VALUE", f"{cells[index][:40]!r} {fault}.", name)
            table.problems.setdefault(index, problem)

    usable = np.setdiff1d(np.arange(len(table)), list(table.problems))
    if roles.time:
        usable = usable[np.argsort(table.numbers(roles.time)[usable], kind="stable")]
    # A group stands where its first row does.
    ids, numbers = table.texts(roles.group), dict[str, int]()
    groups = np.array([numbers.setdefault(ids[i], len(numbers)) for i in usable], np.int64)
    order = np.argsort(groups, kind="stable")
    return _Rows(table, usable[order], groups[order], grades[usable[order]])


def _grade(cell: str) -> int:
    """−1 if it is none."""
    for parse in (parse_boolean, lambda cell: parse_integer(cell, ".")):
        try:
            grade = int(parse(cell))
        except ValueError:
            continue
        return grade if 0 <= grade <= MAX_GRADE else -1
    return -1


def _cells(rows: _Rows, name: str) -> list[str]:
    cells = rows.table.texts(name)
    return [cells[index] for index in rows.indices.tolist()]


def _positions(rows: _Rows, roles: _Roles) -> NDArray[np.int64] | None:
    if not roles.position:
        return None
    return rows.table.numbers(roles.position)[rows.indices].astype(np.int64)


def _describe(split: Split, roles: _Roles, test: Path | None) -> list[str]:
    names, categorical = split.fitting.names, split.fitting.categorical
    lines = [f"{_count(len(names), 'feature')}: {_listed(names)}."]
    if categorical:
        lines.append(f"Categorical: {_listed([name for name in names if name in categorical])}.")
    lines += [
        f"{name} is used as a feature. If it is where a row was shown, name it as the position."
        for name in names
        if bare(name) in ("position", "rank") and not roles.position
    ]
    order = roles.time or "the order of the groups in the file"
    lines.append(f"Split by {order}{f', and tested on {test.name}' if test else ''}:")
    lines += [
        f"  {name}: {_count(len(part.group_sizes()), 'group')}, {len(part):,} rows, "
        f"{part.labels.mean():.1%} with {roles.label} above 0"
        for name, part in split.parts().items()
    ]
    return lines


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - NAMES_LISTED
    return ", ".join(names[:NAMES_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
