"""Reads tables of chat and calls. Text becomes cues, and no error message quotes a cell."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from shunlu.errors import InvalidInput
from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import is_expected
from shunlu.safety.chat.reader import correct_by
from shunlu.safety.conversation import Contact, Conversation, Correction, message, phone_call
from shunlu.safety.cues import Cue
from shunlu.safety.risk.inputs import CONVERSATIONS, indicators
from shunlu.safety.training.tables import (
    TRIP_ID,
    SideFiles,
    check_shares_ids,
    party_in,
    read_side_file,
)
from shunlu.tables import Column, ReadOptions, Rows, TableSource

_TIME = Column("time", "time", synonyms=("timestamp", "sent_at", "start_time"))
TEXT = Column("text", "text", synonyms=("message", "content"))
CHAT_COLUMNS = (
    TRIP_ID,
    _TIME,
    Column("sender", "text", synonyms=("party", "role")),
    TEXT,
)
CALL_COLUMNS = (
    TRIP_ID,
    _TIME,
    Column("caller", "text", synonyms=("party", "role")),
    Column("duration_s", "number"),
    Column("transcript", "text", required=False),
)

ByTrip = dict[str, list[Contact]]


class Conversations:
    """A trip with no row in a given file was silent. Without the file, that is unknown."""

    def __init__(self, side: SideFiles, reading: ReadOptions) -> None:
        chat, calls = side.chat, side.calls
        self._correct = partial(correct_by, side.chat_model) if side.chat_model else None
        self.notes: list[str] = []
        self.are_given = bool(chat or calls)
        self._reading = reading
        self._messages = self._read(chat, "chat", CHAT_COLUMNS, _message) if chat else None
        self._calls = self._read(calls, "calls", CALL_COLUMNS, _call) if calls else None

    def of(self, trip_id: str, until_s: float) -> Conversation:
        messages, calls = (
            None
            if found is None
            else tuple(c for c in found.get(trip_id, ()) if c.time_s <= until_s)
            for found in (self._messages, self._calls)
        )
        return Conversation().merged(Conversation(messages, calls))

    def in_distress(self) -> set[str]:
        """Returns the ids of the trips in which someone asked for help."""
        by_trip = *(self._messages or {}).items(), *(self._calls or {}).items()
        return {id for id, said in by_trip if any(each.cues & Cue.DISTRESS for each in said)}

    def check_shares_ids(self, trip_ids: Sequence[str]) -> None:
        check_shares_ids((self._messages or {}).keys(), trip_ids, "--chat")
        check_shares_ids((self._calls or {}).keys(), trip_ids, "--calls")

    def differences(self, trained: Mapping[str, Distribution]) -> dict[str, str]:
        """Describes each table that a model was trained with, and that is not given now."""
        given = {"chat": self._messages, "calls": self._calls}
        return {
            f"--{table}": f"The model was trained with --{table}, which is not given."
            for name, table in indicators(CONVERSATIONS, trained).items()
            if given[table] is None and is_expected(trained[name])
        }

    def _read(
        self,
        path: TableSource,
        file: str,
        columns: Sequence[Column],
        parse: Callable[[Rows, int, Correction | None], Contact],
    ) -> ByTrip:
        names = ", ".join(column.name for column in columns if column.required)
        needs = f"{names}. Name yours with --column {file}.OURS=THEIRS"
        rows = read_private(lambda: read_side_file(path, file, columns, self._reading), path, needs)
        by_trip: ByTrip = defaultdict(list)
        for row, contact in rows.each(lambda row: parse(rows, row, self._correct)).items():
            by_trip[rows.text("trip_id", row)].append(contact)
        rows.require_some()
        self.notes += rows.summary()
        return by_trip


def read_private(read: Callable[[], Rows], path: TableSource, needs: str) -> Rows:
    """Reads a table of messages so that no error quotes one. `needs` names its columns."""
    try:
        rows = read()
    except InvalidInput as error:
        if error.reason != "MISSING_COLUMN":
            raise
        # What passed for its header may be someone's message.
        raise InvalidInput(error.reason, f"{path} needs the columns {needs}.") from None
    rows.table.hide_bad_values()  # A stray separator can push words into any column.
    return rows


def _message(rows: Rows, row: int, correct: Correction | None) -> Contact:
    sender, time_s = party_in(rows, "sender", row), rows.number("time", row) or 0
    return message(sender, time_s, rows.text("text", row), correct=correct)


def _call(rows: Rows, row: int, correct: Correction | None) -> Contact:
    caller, time_s = party_in(rows, "caller", row), rows.number("time", row) or 0
    duration_s = rows.count("duration_s", row) or 0
    return phone_call(caller, time_s, duration_s, rows.text("transcript", row), correct=correct)
