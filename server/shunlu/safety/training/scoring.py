"""A model's chances for a table of bookings, as the server would give them."""

from pathlib import Path

import msgspec
import numpy as np
from scipy import special

from shunlu.errors import InvalidInput
from shunlu.features.profiles import user_key
from shunlu.safety.conversation import Party
from shunlu.safety.risk.booking import Booking, History
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.training.bookings import BOOKING_COLUMNS, OUTCOME_COLUMNS, read_bookings
from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS, Conversations
from shunlu.tables import Column, ReadOptions, Source


def score_bookings(
    path: Path,
    chat: Path | None,
    calls: Path | None,
    reading: ReadOptions,
    model: RiskModel,
    out: Path,
) -> list[str]:
    """Writes the table with `<risk>_chance` and `error`. Returns what to say."""
    schema = model.layout.schema
    own = [Column(name, "text", False) for name in schema.names]
    ours = [*BOOKING_COLUMNS, *OUTCOME_COLUMNS, *own]
    reading.check_renames(bookings=ours, chat=CHAT_COLUMNS, calls=CALL_COLUMNS)
    conversations = Conversations(chat, calls, reading)
    table = read_bookings(Source(path, "bookings", ours, reading), own, conversations)
    whole = table.rows.table
    if missing := [name for name in schema.names if not whole.has(name)]:
        message = f"{path} has no column {', '.join(missing)}, which the model reads."
        raise InvalidInput("MISSING_COLUMN", message)

    def with_history(booking: Booking, row: int) -> Booking:
        known = {
            party.value: model.histories[party].get(user_key(user_id), History())
            for party in Party
            if getattr(booking, party) is None and (user_id := table.rows.text(f"{party}_id", row))
        }
        return msgspec.structs.replace(booking, **known)

    rows = [model.row(each)[0] for each in map(with_history, table.bookings, table.kept)]
    features, notes = np.array(rows, np.float32), [*table.rows.summary(), *conversations.notes]
    if schema.names:
        # By the column, since only a column shows whether its commas are decimal.
        encoded = schema.encode({name: table.texts(name) for name in schema.names})
        features[:, -len(schema.names) :] = encoded.values
        notes += encoded.notes
    chances = np.full((len(whole), len(model.trees.outcomes)), np.nan)
    chances[table.kept] = special.expit(model.trees.raw_scores(features).astype(float)).round(6)
    added = {f"{risk}_chance": chances[:, at] for at, risk in enumerate(model.trees.outcomes)}
    errors = [str(whole.problems.get(row, "")) for row in range(len(whole))]
    whole.write_with(out, {**added, "error": errors})
    return [*notes, f"Wrote {', '.join(added)} for {len(table.kept):,} bookings to {out}."]
