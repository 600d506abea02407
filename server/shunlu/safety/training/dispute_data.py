"""From a user's files to the evidence and the labels of cancellations and disputes."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.geo import checked_place
from shunlu.safety.conversation import Party
from shunlu.safety.disputes.evidence import Evidence
from shunlu.safety.labels import RESPONSIBLE, Label
from shunlu.safety.training import tables
from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS, Conversations
from shunlu.safety.training.labels import LABEL_COLUMNS, most_trusted, read_labels
from shunlu.safety.training.targets import Target
from shunlu.safety.watch.points import Point
from shunlu.tables import Column, ReadOptions, Rows, place_columns

_CASE_COLUMNS = (
    tables.TRIP_ID,
    Column("end_time", "time", synonyms=("cancelled_time", "cancel_time", "cancelled_at")),
    Column("cancelled_by", "text", False, ("canceled_by",)),
    Column("responsible", "text", False, ("verdict",)),
    tables.ACCEPTED_TIME,
    tables.PICKUP_TIME,
    *tables.PLACES,
)
_POSITION_COLUMNS = (
    tables.TRIP_ID,
    Column("time", "time", synonyms=("timestamp",)),
    *place_columns(""),
    Column("party", "text", False, ("phone", "role")),
)

Positions = dict[tuple[str, Party], list[Point]]


class DisputeFiles(NamedTuple):
    cases: Path
    positions: Path | None = None
    labels: Path | None = None
    chat: Path | None = None
    calls: Path | None = None


@dataclass(frozen=True)
class DisputeData:
    """In the order of the cases' ends."""

    cases: list[Evidence]
    targets: dict[str, Target]
    notes: list[str]


def read_dispute_data(files: DisputeFiles, reading: ReadOptions) -> DisputeData:
    beside = {"labels": LABEL_COLUMNS, "chat": CHAT_COLUMNS, "calls": CALL_COLUMNS}
    reading.check_renames(cases=_CASE_COLUMNS, positions=_POSITION_COLUMNS, **beside)
    source, notes = tables.open_in_local_zone(files.cases, "cases", _CASE_COLUMNS, reading)
    reading = source.options
    rows = Rows(source, _CASE_COLUMNS)
    notes += rows.table.left_out()
    if not (rows.table.has("responsible") or files.labels):
        message = (
            f"{files.cases} has no column responsible. Name yours with --column, or give --labels."
        )
        raise InvalidInput("MISSING_COLUMN", message)
    conversations = Conversations(files.chat, files.calls, reading)
    positions = _positions(files.positions, reading, notes) if files.positions else {}
    labels, set_aside = read_labels(files.labels, reading) if files.labels else ([], [])

    found = rows.each(
        lambda row: (_evidence(rows, row, positions, conversations), _outcome(rows, row))
    )
    rows.require_some()
    kept = sorted(found, key=lambda row: found[row][0].end_s)
    trip_ids = [rows.text("trip_id", row) for row in kept]
    conversations.check_some_are_of(trip_ids)
    if positions and {trip_id for trip_id, _ in positions}.isdisjoint(trip_ids):
        raise InvalidInput("NO_ROWS", "none of its trip ids is in the main table.", "--positions")
    targets = {
        outcome: Target.of(
            np.array(
                [found[row][1] == outcome if found[row][1] else math.nan for row in kept], float
            ),
            trip_ids,
            _labels_of(outcome, labels),
        )
        for outcome in RESPONSIBLE
    }
    notes += [*rows.summary(), *conversations.notes, *set_aside]
    return DisputeData([found[row][0] for row in kept], targets, notes)


def _evidence(rows: Rows, row: int, positions: Positions, conversations: Conversations) -> Evidence:
    trip_id, end_s = rows.text("trip_id", row), rows.number("end_time", row) or 0
    return Evidence(
        end_s,
        tables.party_in(rows, "cancelled_by", row) if rows.text("cancelled_by", row) else None,
        rows.number("accepted_time", row),
        rows.number("pickup_time", row),
        rows.optional_place("pickup", row),
        rows.optional_place("dropoff", row),
        positions.get((trip_id, Party.DRIVER), ()),
        positions.get((trip_id, Party.RIDER), ()),
        conversations.of(trip_id, end_s),
    ).checked()


def _outcome(rows: Rows, row: int) -> str:
    word = rows.text("responsible", row).casefold()
    if word not in ("", "neither"):
        try:
            word = tables.party_in(rows, "responsible", row)
        except InvalidInput:
            raise InvalidInput(
                "BAD_VALUE", "is not driver, rider or neither.", "responsible"
            ) from None
    return word and f"{word}_responsible"


def _labels_of(outcome: str, labels: list[Label]) -> list[Label]:
    """That one party is responsible says that the others are not."""
    verdicts = [x for x in labels if x.outcome in RESPONSIBLE and x.happened]
    return most_trusted(
        Label(x.trip_id, outcome, x.outcome == outcome, x.source, x.time_s, x.weight)
        for x in verdicts
    )


def _positions(path: Path, reading: ReadOptions, notes: list[str]) -> Positions:
    """Without a party, they are the driver's."""
    rows = tables.read_beside(path, "positions", _POSITION_COLUMNS, reading)
    positions: Positions = defaultdict(list)

    def add(row: int) -> None:
        party = tables.party_in(rows, "party", row) if rows.text("party", row) else Party.DRIVER
        time_s, lat, lng = (rows.number(name, row) or 0 for name in ("time", "lat", "lng"))
        place = checked_place(lat, lng, None, reading.datum, "place")
        positions[rows.text("trip_id", row), party].append(Point(time_s, place.lat, place.lng))

    rows.each(add)
    rows.require_some()
    notes += rows.summary()
    return positions
