"""Reads labelled messages: the user's, or the shipped examples. No error quotes a cell."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from xxhash import xxh64_intdigest

from shunlu.errors import InvalidInput
from shunlu.safety.chat.model import CUES
from shunlu.safety.chat.passages import MAX_PASSAGE_BYTES
from shunlu.safety.conversation import check_length
from shunlu.safety.cues import Cue
from shunlu.safety.training.conversations import TEXT, read_private
from shunlu.tables import Column, ReadOptions, Rows, TableSource, read_rows

_COLUMNS = (
    TEXT,
    Column("cues", "text", False, ("cue", "labels", "label")),
    Column("near", "text", False),
    Column("language", "text", False),
)
_NAMES = {name.lower(): cue for name, cue in Cue.__members__.items()}
_NO_CUE = "none", "no", "normal", "ordinary", "n/a", "0", "-"
_TEST_ONE_IN = 5
_RUN_ON_ONE_IN = 3


class LabelledMessage(NamedTuple):
    text: str
    cues: Cue
    near: Cue = Cue(0)
    """A near miss resembles these cues, and does not have them."""
    language: str = ""

    @property
    def key(self) -> str:
        """Duplicates have one key, whatever their case, spaces and punctuation."""
        plain = unicodedata.normalize("NFKC", self.text).casefold()
        return re.sub(r"\W", "", plain) or plain

    @property
    def is_test(self) -> bool:
        """The text alone decides, so that every run holds out the same messages."""
        return xxh64_intdigest(self.key.encode()) % _TEST_ONE_IN == 0


def shipped_examples() -> list[LabelledMessage]:
    files = sorted(Path(__file__).parent.glob("examples_*.csv"))
    reading = ReadOptions("UTC", encoding="utf-8")
    return [message for file in files for message in read_messages(file, reading)[0]]


def read_messages(
    source: TableSource, reading: ReadOptions
) -> tuple[list[LabelledMessage], list[str]]:
    """Returns the messages, with notes on the rows that were set aside."""
    reading.check_renames(messages=_COLUMNS)
    needs = "text and cues. Name yours with --column OURS=THEIRS"
    rows = read_private(lambda: read_rows(source, "messages", _COLUMNS, reading), source, needs)
    if not rows.table.has("cues"):
        raise InvalidInput("MISSING_COLUMN", f"{source} needs the columns {needs}.")
    messages = rows.each(lambda row: _message(rows, row))
    rows.require_some()
    return list(messages.values()), rows.summary()


def distinct(messages: Sequence[LabelledMessage]) -> list[LabelledMessage]:
    """Duplicates become one message, which has the cues that at least half of them have."""
    groups: dict[str, list[LabelledMessage]] = {}
    for message in messages:
        groups.setdefault(message.key, []).append(message)

    def voted(group: list[LabelledMessage]) -> LabelledMessage:
        won = (c for c in CUES.values() if 2 * sum(c in each.cues for each in group) >= len(group))
        return group[0]._replace(cues=Cue(sum(won)))

    return [voted(group) for group in groups.values()]


def run_on_examples(examples: Sequence[LabelledMessage]) -> list[LabelledMessage]:
    """Joins examples with no punctuation, as in a transcript, to augment the training set.

    Single messages alone would teach that ordinary text of that length is suspect.
    """
    random, joined = Random(0), []
    train = [example for example in examples if not example.is_test]
    for language in sorted({example.language for example in train}):
        ours = [example for example in train if example.language == language]
        ordinary = [example.text for example in ours if not (example.cues or example.near)]
        for core in random.sample(ours, len(ours) // _RUN_ON_ONE_IN):
            before, after = (" ".join(random.choices(ordinary, k=3)) for _ in range(2))
            spare_bytes = max(MAX_PASSAGE_BYTES - len(core.text.encode()), 0)
            cut = random.randint(0, spare_bytes)
            parts = before.encode()[-cut - 1 :], after.encode()[: spare_bytes - cut]
            before, after = (part.decode(errors="ignore") for part in parts)
            joined.append(core._replace(text=f"{before} {core.text} {after}"))
    return joined


def _message(rows: Rows, row: int) -> LabelledMessage:
    check_length(text := rows.text("text", row), "text")
    cues, near = (_cues(rows.text(column, row), column) for column in ("cues", "near"))
    return LabelledMessage(text, cues, near, rows.text("language", row))


def _cues(cell: str, column: str) -> Cue:
    plain = unicodedata.normalize("NFKC", cell).casefold()
    # A question mark stays, so that a doubtful label is set aside.
    names = set() if plain in _NO_CUE else set(re.findall(r"[\w?]+", plain))
    if names - _NAMES.keys():
        why = f"has a word that is none of {', '.join(CUES)}. Leave it blank for no cue."
        raise InvalidInput("BAD_VALUE", why, column)
    return Cue(sum(_NAMES[name] for name in names))
