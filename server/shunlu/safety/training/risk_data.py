"""From a user's files to the features and the labels of the risks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema, fit_schema
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.labels import OUTCOMES, RISKS
from shunlu.safety.risk.booking import (
    BOOKING_FEATURES,
    HISTORY_FEATURES,
    PLACE_FEATURES,
    TIME_FEATURES,
    Booking,
    booking_features,
)
from shunlu.safety.training.bookings import (
    BOOKING_COLUMNS,
    OUTCOME_COLUMNS,
    BookingTable,
    Histories,
    read_bookings,
    with_histories,
)
from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS, Conversations
from shunlu.safety.training.labels import LABEL_COLUMNS, read_labels
from shunlu.safety.training.own_columns import schema_of, why_unfit
from shunlu.safety.training.tables import open_in_local_zone
from shunlu.safety.training.targets import Design, Target, Training, first_test_row, varying
from shunlu.tables import Column, ReadOptions, Source
from shunlu.tables.columns import bare
from shunlu.zones import time_zone

_OURS = [*BOOKING_COLUMNS, *OUTCOME_COLUMNS]
# Either we make them, or they are known only afterwards.
_RESERVED = frozenset(map(bare, (*BOOKING_FEATURES, *OUTCOMES, "responsible", "cancelled_by")))
# A worse record must never make someone look safer.
_RISING = [name for names in HISTORY_FEATURES.values() for name in names if name.endswith("_rate")]


class RiskFiles(NamedTuple):
    bookings: Path
    labels: Path | None = None
    chat: Path | None = None
    calls: Path | None = None


class Choice(NamedTuple):
    features: Sequence[str] | None = None
    """Of the user's own columns. Default: all that look fit."""
    categorical: Sequence[str] = ()
    complete: bool = False
    """What has no label did not happen."""


@dataclass(frozen=True)
class RiskData:
    design: Design
    targets: dict[str, Target]
    bookings: list[Booking]
    histories: Histories
    schema: Schema
    timezone: str
    notes: list[str]


def read_risk_data(
    files: RiskFiles, reading: ReadOptions, choice: Choice, training: Training
) -> RiskData:
    reading.check_renames(
        bookings=_OURS, labels=LABEL_COLUMNS, chat=CHAT_COLUMNS, calls=CALL_COLUMNS
    )
    source, notes = open_in_local_zone(files.bookings, "bookings", _OURS, reading)
    reading = source.options
    conversations = Conversations(files.chat, files.calls, reading)
    own = _own_names(source, choice)
    more = [*OUTCOME_COLUMNS, *(Column(name, "text", False) for name in own)]
    table = read_bookings(source, more, conversations)
    notes += [*table.rows.summary(), *table.rows.table.left_out(), *conversations.notes]
    if not table.has_times:
        notes.append("With no booked_time or pickup_time, the rows are taken to be in order.")

    targets = _targets(table, files.labels, reading, choice, notes)
    table, histories = with_histories(table, {risk: t.values > 0 for risk, t in targets.items()})
    cut = first_test_row(len(table.kept), training)
    cells = _fit_cells(table, own, choice, notes)
    categorical = {name for name in cells if bare(name) in map(bare, choice.categorical)}
    schema = schema_of({name: column[:cut] for name, column in cells.items()}, categorical)

    zone = time_zone(reading.timezone, "--timezone")
    features = np.array([booking_features(each, zone) for each in table.bookings], np.float32)
    is_used = varying(features[:cut])
    names = [name for name, used in zip(BOOKING_FEATURES, is_used, strict=True) if used]
    features = features[:, is_used]
    if schema.names:
        features = np.hstack([features, schema.encode(cells).values])
    if not features.shape[1]:
        raise InvalidInput("NO_FEATURES", f"{files.bookings} has no column to learn from.")
    parts = (
        PLACE_FEATURES,
        TIME_FEATURES,
        *HISTORY_FEATURES.values(),
        CHAT_FEATURES,
        CALL_FEATURES,
    )
    design = Design(
        [*names, *schema.names], features, cut, [*parts, schema.names], [*schema.codes], _RISING
    )
    return RiskData(design, targets, table.bookings, histories, schema, reading.timezone, notes)


def _own_names(source: Source, choice: Choice) -> list[str]:
    taken = _RESERVED | {bare(column.name) for column in _OURS}
    others: dict[str, str] = {}
    for name in source.other_columns(_OURS):
        if bare(name) in others:
            message = f"{source.path} has more than one column {name}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)
        if bare(name) not in taken:
            others[bare(name)] = name
    for flag, names in (("--features", choice.features), ("--categorical", choice.categorical)):
        for name in names or ():
            if bare(name) not in others:
                message = (
                    f"{name} is none of the table's own columns: {', '.join(others.values())}."
                )
                raise InvalidInput("MISSING_COLUMN", message, flag)
    wanted = others if choice.features is None else map(bare, choice.features)
    return [others[name] for name in dict.fromkeys(wanted)]


def _fit_cells(
    table: BookingTable, own: list[str], choice: Choice, notes: list[str]
) -> dict[str, list[str]]:
    cells = {name: table.texts(name) for name in own}
    if choice.features is None:
        wordy = fit_schema(cells).codes
        for name in own:
            if why := why_unfit(cells[name], is_numeric=name not in wordy):
                notes.append(f"Left out {name}: it looks like {why}.")
                del cells[name]
    return cells


def _targets(
    table: BookingTable, path: Path | None, reading: ReadOptions, choice: Choice, notes: list[str]
) -> dict[str, Target]:
    labels, set_aside = read_labels(path, reading) if path else ([], [])
    notes += set_aside
    trip_ids, targets = table.texts("trip_id"), {}
    if path and {label.trip_id for label in labels}.isdisjoint(trip_ids):
        raise InvalidInput("NO_ROWS", "none of its trip ids is in the main table.", "--labels")
    for risk in RISKS:
        about = [label for label in labels if label.outcome == risk]
        if about or table.rows.table.has(risk):
            column = np.nan_to_num(table.numbers(risk)) if choice.complete else table.numbers(risk)
            targets[risk] = Target.of(column, trip_ids, about)
    if not targets:
        message = (
            f"{table.rows.table.path} has no column {', '.join(RISKS[:-1])} or {RISKS[-1]}. "
            "Name yours, as in --column cancellation=NAME, or give --labels."
        )
        raise InvalidInput("MISSING_COLUMN", message)
    return targets
