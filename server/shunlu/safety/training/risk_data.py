"""Reads a user's files into the features and labels of the risk model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.explanations import Wording
from shunlu.safety.labels import RISKS, Label
from shunlu.safety.risk.booking import (
    BOOKING_FEATURES,
    BOOKING_SENTENCES,
    HISTORY_FEATURES,
    PLACE_FEATURES,
    TIME_FEATURES,
    booking_features,
)
from shunlu.safety.training.bookings import (
    OUTCOME_COLUMNS,
    BookingTable,
    Histories,
    read_bookings,
    with_histories,
)
from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS, Conversations
from shunlu.safety.training.labels import LABEL_COLUMNS, read_labels
from shunlu.safety.training.outcomes import FeatureMatrix, OutcomeLabels, split_rows, varying
from shunlu.safety.training.own_columns import KNOWN_COLUMNS, own_names, schema_of, unfit_columns
from shunlu.safety.training.tables import SideFiles, check_shares_ids, open_in_local_zone
from shunlu.tables import Column, ReadOptions, TableSource
from shunlu.zones import time_zone

# A worse record must never make someone look safer.
_MONOTONE = [
    name for names in HISTORY_FEATURES.values() for name in names if name.endswith("_rate")
]
_GROUPS = (PLACE_FEATURES, TIME_FEATURES, *HISTORY_FEATURES.values(), CHAT_FEATURES, CALL_FEATURES)


@dataclass(frozen=True)
class RiskData:
    table: BookingTable
    matrix: FeatureMatrix
    labels: dict[str, OutcomeLabels]
    histories: Histories
    schema: Schema
    notes: list[str]


def read_risk_data(
    path: TableSource,
    side: SideFiles,
    reading: ReadOptions,
    test_share: float,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    complete: bool = False,
) -> RiskData:
    """`features` chooses among the user's own columns. With `complete`, a blank outcome is a no."""
    reading.check_renames(
        bookings=KNOWN_COLUMNS, labels=LABEL_COLUMNS, chat=CHAT_COLUMNS, calls=CALL_COLUMNS
    )
    source, notes = open_in_local_zone(path, "bookings", KNOWN_COLUMNS, reading)
    conversations = Conversations(side, source.options)
    own = own_names(source, features, categorical)
    more = [*OUTCOME_COLUMNS, *(Column(name, "text", False) for name in own)]
    table = read_bookings(source, more, conversations)
    given, set_aside = read_labels(side.labels, source.options) if side.labels else ([], [])
    notes += [*table.rows.summary(), *table.rows.table.left_out(), *conversations.notes, *set_aside]
    if not table.has_times:
        notes.append("With no booked_time or pickup_time, the rows are taken to be in order.")
    labels = _labels(table, given, complete)
    table, histories = with_histories(table, {risk: x.values > 0 for risk, x in labels.items()})

    cells = {name: table.texts(name) for name in own}
    for name, why in unfit_columns(cells).items() if features is None else ():
        notes.append(f"Left out {name}: it looks like {why}.")
        del cells[name]
    train, test = split_rows(table.times_s, test_share)
    schema = schema_of({name: column[train] for name, column in cells.items()}, categorical)
    zone = time_zone(source.options.timezone, "--timezone")
    values = np.array([booking_features(each, zone) for each in table.bookings], np.float32)
    values, names = varying(values, BOOKING_FEATURES, train)
    if schema.names:
        values = np.hstack([values, schema.encode(cells).values])
    if not values.shape[1]:
        raise InvalidInput("NO_FEATURES", f"{path} has no column to learn from.")
    categories = {name: list(codes) for name, codes in schema.codes.items()}
    wording = Wording({name: BOOKING_SENTENCES[name] for name in names}, categories)
    matrix = FeatureMatrix(
        [*names, *schema.names], values, train, test, wording, [*_GROUPS, schema.names], _MONOTONE
    )
    return RiskData(table, matrix, labels, histories, schema, notes)


def _labels(table: BookingTable, given: list[Label], complete: bool) -> dict[str, OutcomeLabels]:
    trip_ids, labels = table.texts("trip_id"), {}
    check_shares_ids({label.trip_id for label in given}, trip_ids, "--labels")
    for risk in RISKS:
        about = [label for label in given if label.outcome == risk]
        if about or table.rows.table.has(risk):
            column = np.nan_to_num(table.numbers(risk)) if complete else table.numbers(risk)
            labels[risk] = OutcomeLabels.of(column, trip_ids, about)
    if not labels:
        message = (
            f"{table.rows.table.path} has no column {', '.join(RISKS[:-1])} or {RISKS[-1]}. "
            "Name yours, as in --column cancellation=NAME, or give --labels."
        )
        raise InvalidInput("MISSING_COLUMN", message)
    return labels
