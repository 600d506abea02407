"""Runs a risk model on a table of bookings, with the features that the server would compute."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.features.profiles import user_key
from shunlu.features.schema import Features
from shunlu.learning.dataset import Dataset, Roles, read_dataset
from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import check_inputs, differences
from shunlu.safety.conversation import Party
from shunlu.safety.risk import inputs
from shunlu.safety.risk.booking import Booking, History
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.training.bookings import (
    BOOKING_COLUMNS,
    OUTCOME_COLUMNS,
    BookingTable,
    read_bookings,
)
from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS, Conversations
from shunlu.safety.training.tables import SideFiles
from shunlu.tables import ReadOptions, Source, TableSource

Scores = dict[str, NDArray[np.float64]]
"""For each risk, these are the log odds of every booking."""

# A table gives a history as counts, or as an id that the model looks up.
_PRESENCE = inputs.CLOCKS | {
    f"{p}_id or {p}_trips": inputs.HISTORIES[f"{p}_history"] for p in Party
}


def model_scores(model: RiskModel, table: BookingTable) -> Scores:
    """The table must have each of the user's own columns that the model reads."""
    own = read_dataset(table.rows.source, Roles(features=model.config.schema.names))
    return _scores(model, _features(model, table, own).values)


def score_bookings(
    path: TableSource,
    side: SideFiles,
    reading: ReadOptions,
    model: RiskModel,
    out: Path,
    *,
    skip_checks: bool = False,
) -> tuple[list[str], str]:
    """Writes the table with `<risk>_chance` and `error` added. Returns notes, and what it added."""
    roles = Roles(features=model.config.schema.names)
    columns = [*BOOKING_COLUMNS, *OUTCOME_COLUMNS, *roles.all_columns()]
    reading.check_renames(bookings=columns, chat=CHAT_COLUMNS, calls=CALL_COLUMNS)
    conversations = Conversations(side, reading)
    table = read_bookings(Source(path, "bookings", columns, reading), (), conversations)
    own = Dataset(table.rows.source.read(roles.all_columns()), roles, [])
    features, notes = _features(model, table, own)
    found = _differences(model, table, features) | conversations.differences(model.trees.inputs)
    found |= {n: f"It has no column {n}." for n in roles.features if not own.table.has(n)}
    notes += check_inputs(found, path, skip_checks=skip_checks)

    whole, added = table.rows.table, {}
    for risk, log_odds in _scores(model, features).items():
        added[f"{risk}_chance"] = column = np.full(len(whole), np.nan)
        column[table.kept] = special.expit(log_odds).round(6)
    errors = [str(whole.problems.get(row, "")) for row in range(len(whole))]
    whole.write_with(out, {**added, "error": errors})
    written = f"{', '.join(added)} for {len(table.kept):,} bookings"
    return [*table.rows.summary(), *conversations.notes, *notes], written


def _features(model: RiskModel, table: BookingTable, own: Dataset) -> Features:
    def with_history(booking: Booking, row: int) -> Booking:
        known = {
            party.value: model.histories[party].get(user_key(user_id), History())
            for party in Party
            if getattr(booking, party) is None and (user_id := table.rows.text(f"{party}_id", row))
        }
        return msgspec.structs.replace(booking, **known)

    rows = [model.row(each)[0] for each in map(with_history, table.bookings, table.kept)]
    features, schema, notes = np.array(rows, np.float32), model.config.schema, list[str]()
    if schema.names:
        # Whole columns are encoded, since only a column shows whether its commas are decimal.
        features[:, -len(schema.names) :], notes = schema.encode(own.cells(np.array(table.kept)))
    return Features(features, notes)


def _scores(model: RiskModel, features: NDArray[np.float32]) -> Scores:
    scores = model.trees.raw_scores(features).astype(np.float64)
    return dict(zip(model.trees.outcomes, scores.T, strict=True))


def _differences(
    model: RiskModel, table: BookingTable, features: NDArray[np.float32]
) -> dict[str, str]:
    trained, columns = model.trees.inputs, dict(zip(model.trees.features, features.T, strict=True))
    supplied = _coordinates(table) | {name: columns[name] for name in model.config.schema.names}
    found = differences(trained, supplied) | _blank_fields(trained, columns)
    # The least edge is the 5% quantile.
    was_ahead = "lead_s" in trained and min(trained["lead_s"].edges, default=-1) >= 0
    if was_ahead and (share := (columns["lead_s"] < 0).mean()) > 0.5:
        found["lead_s"] = (
            f"pickup_time is before booked_time in {share:.0%} of the rows, as it seldom was in "
            "training. Are they swapped, or in different time zones?"
        )
    return found


def _coordinates(table: BookingTable) -> dict[str, NDArray[np.float64]]:
    """They include the rows that were set aside, as those in another unit are."""
    cells = {name: table.rows.table.numbers(name) for name in inputs.COORDINATES}
    # Databases write 0 for no place.
    return {name: np.where(values == 0, np.nan, values) for name, values in cells.items()}


def _blank_fields(
    trained: Mapping[str, Distribution], columns: Mapping[str, NDArray[np.float32]]
) -> dict[str, str]:
    fields = inputs.indicators(_PRESENCE, trained).items()
    return differences(
        {field: Distribution(blank_share=trained[name].blank_share) for name, field in fields},
        {field: columns[name] for name, field in fields},
    )
