"""Runs a risk model on a table of bookings, with the features that the server would compute."""

from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.features.profiles import user_key
from shunlu.learning.dataset import Roles, read_dataset
from shunlu.safety.conversation import Party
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
from shunlu.tables import ReadOptions, Source


def model_scores(
    model: RiskModel, table: BookingTable
) -> tuple[dict[str, NDArray[np.float64]], list[str]]:
    """Returns the log odds of each of the model's risks, and notes on unusable cells."""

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
        own = read_dataset(table.rows.source, Roles(features=schema.names))
        features[:, -len(schema.names) :], notes = schema.encode(own.cells(np.array(table.kept)))
    scores = model.trees.raw_scores(features).astype(np.float64)
    return dict(zip(model.trees.outcomes, scores.T, strict=True)), notes


def score_bookings(
    path: Path, side: SideFiles, reading: ReadOptions, model: RiskModel, out: Path
) -> list[str]:
    """Writes the table with `<risk>_chance` and `error` added, and returns the lines to print."""
    own = Roles(features=model.config.schema.names).all_columns()
    columns = [*BOOKING_COLUMNS, *OUTCOME_COLUMNS, *own]
    reading.check_renames(bookings=columns, chat=CHAT_COLUMNS, calls=CALL_COLUMNS)
    conversations = Conversations(side.chat, side.calls, reading)
    table = read_bookings(Source(path, "bookings", columns, reading), (), conversations)
    scores, notes = model_scores(model, table)
    whole, added = table.rows.table, {}
    for risk, log_odds in scores.items():
        added[f"{risk}_chance"] = column = np.full(len(whole), np.nan)
        column[table.kept] = special.expit(log_odds).round(6)
    errors = [str(whole.problems.get(row, "")) for row in range(len(whole))]
    whole.write_with(out, {**added, "error": errors})
    written = f"Wrote {', '.join(added)} for {len(table.kept):,} bookings to {out}."
    return [*table.rows.summary(), *conversations.notes, *notes, written]
