"""Reads ranking examples from a plain table of groups, labels and features."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.dataset import Dataset, Roles, id_warnings, read_dataset
from shunlu.learning.examples import MAX_GRADE, Examples, Split
from shunlu.learning.split import TRAIN_SHARE, VALIDATION_SHARE, order_by_time
from shunlu.tables import Column, Source, TableSource
from shunlu.tables.columns import bare, listed
from shunlu.tables.numbers import parse_boolean, parse_integer

TRAIN_SHARE_BESIDE_TEST_FILE = 0.8


@dataclass(frozen=True, kw_only=True)
class RankingColumns(Roles):
    """Names the table's columns. With no `features`, every other column is a feature."""

    features: Sequence[str] = ()
    group: str = "group"
    label: str = "label"
    position: str | None = None

    def columns(self) -> list[Column]:
        columns = [Column(self.group, "text"), Column(self.label, "text"), *super().columns()]
        return columns + ([Column(self.position, "integer")] if self.position else [])


class _UsableRows(NamedTuple):
    """Holds a file's usable rows, with each group's rows adjacent and the groups in order."""

    cells: dict[str, list[str]]
    groups: NDArray[np.int64]
    grades: NDArray[np.int64]
    positions: NDArray[np.int64] | None


def read_split(
    path: TableSource, asked: RankingColumns, test: TableSource | None = None
) -> tuple[Split, list[str]]:
    """Returns the split and notes for the user. A label is a grade, and any above 0 is positive."""
    source, roles = _open(path, asked)
    datasets = [read_dataset(source, roles)]
    if test:
        datasets.append(read_dataset(Source(test, "", roles.all_columns(), roles.reading), roles))
    files = [_usable_rows(dataset, roles) for dataset in datasets]

    # Both files are encoded at once, so that a category has the same code in each.
    cells = {name: [c for rows in files for c in rows.cells[name]] for name in roles.features}
    schema = datasets[0].fit_schema(cells)
    parsed = schema.encode(cells)
    whole, *from_test_file = (
        Examples(
            values,
            schema.names,
            frozenset(schema.codes),
            rows.groups,
            rows.grades,
            rows.grades > 0,
            rows.positions,
        )
        for rows, values in zip(
            files, np.split(parsed.values, [len(files[0].groups)]), strict=False
        )
    )
    shares = [TRAIN_SHARE_BESIDE_TEST_FILE] if test else [TRAIN_SHARE, VALIDATION_SHARE]
    train, validation, test_set = *whole.cut(*shares), *from_test_file
    split = Split(train, validation, test_set)
    lines = [line for dataset in datasets for line in dataset.table.summary()]
    lines += [*parsed.notes, *datasets[0].notes, *id_warnings(schema, cells)]
    return split, lines + _describe(split, roles, test)


def _open(path: TableSource, asked: RankingColumns) -> tuple[Source, RankingColumns]:
    """Opens the file, and gives the roles its names, since a feature may be called `group`."""
    if len({bare(column.name) for column in asked.columns()}) < len(asked.columns()):
        message = "The group, label, time and position must be different columns."
        raise InvalidInput("DUPLICATE_COLUMN", message)
    named = replace(asked, features=[*asked.features, *asked.categorical])
    asked.reading.check_renames(data=named.all_columns())
    renames = asked.reading.renames_in("data")

    def theirs(name: str) -> str:
        return renames.get(name, name)

    roles = replace(
        asked,
        group=theirs(asked.group),
        label=theirs(asked.label),
        time=asked.time and theirs(asked.time),
        position=asked.position and theirs(asked.position),
        reading=replace(asked.reading, renames={}),
    )
    source = Source(path, "", roles.columns(), roles.reading)
    others = source.other_columns(roles.columns())
    names = _among(list(map(theirs, asked.features)), others, path) or others
    declared = _among(list(map(theirs, asked.categorical)), names, path)
    if not names:
        raise InvalidInput("NO_FEATURES", f"{path} has no columns to use as features.")
    return source, replace(roles, features=names, categorical=declared)


def _among(asked: Sequence[str], names: Sequence[str], path: TableSource) -> list[str]:
    """Returns the names that were asked for, as the file spells them."""
    spellings = {bare(name): name for name in names}
    found = [name if name in names else spellings.get(bare(name), "") for name in asked]
    if "" in found:
        raise InvalidInput(
            "MISSING_COLUMN",
            f"{asked[found.index('')]} is not among the features of {path}: {listed(names)}.",
        )
    return list(dict.fromkeys(found))


def _usable_rows(dataset: Dataset, roles: RankingColumns) -> _UsableRows:
    table = dataset.table
    grades = table.parse(roles.label, _grade)
    positions = table.parse(roles.position, _position) if roles.position else None
    rows, groups = order_by_time(
        np.flatnonzero(table.usable()), table.numbers(roles.time or ""), table.codes(roles.group)
    )
    if not len(rows):
        lines = [f"{table.path} has no usable rows.", *table.summary()]
        raise InvalidInput("NO_EXAMPLES", "\n".join(lines))
    shown_at = None if positions is None else positions[rows].astype(np.int64)
    return _UsableRows(dataset.cells(rows), groups, grades[rows].astype(np.int64), shown_at)


def _grade(cell: str) -> int:
    with suppress(ValueError):
        return parse_boolean(cell)
    with suppress(ValueError):
        if 0 <= (grade := parse_integer(cell, ".")) <= MAX_GRADE:
            return grade
    raise ValueError(f"is not yes, no or a grade from 0 to {MAX_GRADE}")


def _position(cell: str) -> int:
    if not 1 <= (position := parse_integer(cell, ".")) <= 1e9:
        raise ValueError("is not a position from 1")
    return position


def _describe(split: Split, roles: RankingColumns, test: TableSource | None) -> list[str]:
    names, categorical = split.train.names, split.train.categorical
    lines = [f"{_count(len(names), 'feature')}: {listed(names)}."]
    if categorical:
        lines.append(f"Categorical: {listed([name for name in names if name in categorical])}.")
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


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
