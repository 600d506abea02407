"""Reads tables of chat and calls. Text becomes cues, and no error message quotes a cell."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from shunlu.errors import InvalidInput
from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import is_expected
from shunlu.safety.conversation import Contact, Conversation, message, phone_call
from shunlu.safety.risk.inputs import CONVERSATIONS, indicators
from shunlu.safety.training.tables import TRIP_ID, check_shares_ids, party_in, read_side_file
from shunlu.tables import Column, ReadOptions, Rows, TableSource

_TIME = Column("time", "time", synonyms=("timestamp", "sent_at", "start_time"))
CHAT_COLUMNS = (
    TRIP_ID,
    _TIME,
    Column("sender", "text", synonyms=("party", "role")),
    Column("text", "text", synonyms=("message", "content")),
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

    def __init__(
        self, chat: TableSource | None, calls: TableSource | None, reading: ReadOptions
    ) -> None:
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
        parse: Callable[[Rows, int], Contact],
    ) -> ByTrip:
        try:
            rows = read_side_file(path, file, columns, self._reading)
        except InvalidInput as error:
            if error.reason != "MISSING_COLUMN":
                raise
            # What passed for its header may be someone's message.
            names = ", ".join(column.name for column in columns if column.required)
            hint = f"Name yours with --column {file}.OURS=THEIRS."
            raise InvalidInput(error.reason, f"{path} needs the columns {names}. {hint}") from None
        rows.table.hide_bad_values()  # A stray separator can push words into any column.
        by_trip: ByTrip = defaultdict(list)
        for row, contact in rows.each(lambda row: parse(rows, row)).items():
            by_trip[rows.text("trip_id", row)].append(contact)
        rows.require_some()
        self.notes += rows.summary()
        return by_trip


def _message(rows: Rows, row: int) -> Contact:
    sender, time_s = party_in(rows, "sender", row), rows.number("time", row) or 0
    return message(sender, time_s, rows.text("text", row))


def _call(rows: Rows, row: int) -> Contact:
    caller, time_s = party_in(rows, "caller", row), rows.number("time", row) or 0
    duration_s = rows.count("duration_s", row) or 0
    return phone_call(caller, time_s, duration_s, rows.text("transcript", row))
