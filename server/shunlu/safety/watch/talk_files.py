"""Tables of chat and calls, added to their trips. Only the cues of the text are kept."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from shunlu.errors import InvalidInput
from shunlu.journeys import Reading, Rows
from shunlu.safety.conversation import Contact, Conversation, Party, message, phone_call
from shunlu.safety.watch.files import TIME, TRIP_ID, meaning
from shunlu.safety.watch.trip import Trip
from shunlu.tables import Column

CHAT_COLUMNS = (
    TRIP_ID,
    TIME,
    Column("sender", "text", synonyms=("party", "from")),
    Column("text", "text", synonyms=("message",)),
)
CALL_COLUMNS = (
    TRIP_ID,
    TIME,
    Column("caller", "text", synonyms=("party", "from")),
    Column("duration_s", "number", synonyms=("duration",)),
    Column("transcript", "text", required=False),
)
_PARTIES = {"driver": Party.DRIVER, "rider": Party.RIDER, "passenger": Party.RIDER}


def add_talk(
    trips: Sequence[Trip], chat: Path | None, calls: Path | None, reading: Reading
) -> list[str]:
    """A trip that a file does not mention was silent. Returns lines on the rows set aside."""
    lines: list[str] = []

    def read(
        path: Path, name: str, columns: Sequence[Column], contact: Callable[[Rows, int], Contact]
    ) -> dict[str, list[Contact]]:
        rows, by_trip = reading.read(path, name, columns), defaultdict(list)
        for index, each in rows.each(lambda index: contact(rows, index)).items():
            by_trip[rows.text("trip_id", index)].append(each)
        rows.require_some()
        if not any(trip.id in by_trip for trip in trips):
            raise InvalidInput("NO_ROWS", f"no trip_id of {path} is among the points.")
        lines.extend(rows.summary())
        return by_trip

    messages = read(chat, "chat", CHAT_COLUMNS, _message) if chat else None
    made = read(calls, "calls", CALL_COLUMNS, _call) if calls else None
    for trip in trips:
        sides = (None if side is None else tuple(side[trip.id]) for side in (messages, made))
        trip.add_conversation(Conversation(*sides))
    return lines


def _message(rows: Rows, index: int) -> Contact:
    sender = meaning(rows, "sender", index, _PARTIES)
    return message(sender, rows.number("time", index) or 0, rows.text("text", index))


def _call(rows: Rows, index: int) -> Contact:
    caller, time_s = meaning(rows, "caller", index, _PARTIES), rows.number("time", index) or 0
    duration_s = rows.count("duration_s", index) or 0
    return phone_call(caller, time_s, duration_s, rows.text("transcript", index))
