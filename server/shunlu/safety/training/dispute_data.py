"""Reads a user's files into the evidence and labels of cancellations and disputes."""

import math
from collections import defaultdict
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
from shunlu.safety.training.outcomes import OutcomeLabels
from shunlu.safety.watch.points import Point
from shunlu.tables import Column, ReadOptions, Rows, TableSource, place_columns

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


class DisputeData(NamedTuple):
    cases: list[Evidence]
    """The cases are in the order of their end times."""
    labels: dict[str, OutcomeLabels]
    notes: list[str]


def read_dispute_data(
    path: TableSource, side: tables.SideFiles, reading: ReadOptions
) -> DisputeData:
    others = {"labels": LABEL_COLUMNS, "chat": CHAT_COLUMNS, "calls": CALL_COLUMNS}
    reading.check_renames(cases=_CASE_COLUMNS, positions=_POSITION_COLUMNS, **others)
    source, notes = tables.open_in_local_zone(path, "cases", _CASE_COLUMNS, reading)
    reading, rows = source.options, Rows(source, _CASE_COLUMNS)
    notes += rows.table.left_out()
    if not (rows.table.has("responsible") or side.labels):
        message = f"{path} has no column responsible. Name yours with --column, or give --labels."
        raise InvalidInput("MISSING_COLUMN", message)
    conversations = Conversations(side, reading)
    positions = _positions(side.positions, reading, notes) if side.positions else {}
    given, set_aside = read_labels(side.labels, reading) if side.labels else ([], [])

    cases = rows.each(lambda row: _evidence(rows, row, positions, conversations))
    outcomes = rows.each(lambda row: _outcome(rows, row))
    rows.require_some()
    kept = sorted(outcomes, key=lambda row: cases[row].end_s)
    trip_ids = [rows.text("trip_id", row) for row in kept]
    conversations.check_shares_ids(trip_ids)
    tables.check_shares_ids({trip_id for trip_id, _ in positions}, trip_ids, "--positions")
    column, labels = np.array([outcomes[row] for row in kept]), {}
    for outcome in RESPONSIBLE:
        values = np.where(column == "", np.nan, column == outcome)
        labels[outcome] = OutcomeLabels.of(values, trip_ids, _labels_of(outcome, given))
    notes += [*rows.summary(), *conversations.notes, *set_aside]
    return DisputeData([cases[row] for row in kept], labels, notes)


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
        conversations.of(trip_id, math.inf),  # Distress counts after the end too, as in service.
    ).checked()


def _outcome(rows: Rows, row: int) -> str:
    word = rows.text("responsible", row).casefold()
    if word not in ("", "neither", *tables.PARTIES):
        raise InvalidInput("BAD_VALUE", "is not driver, rider or neither.", "responsible")
    return word and f"{tables.PARTIES.get(word, word)}_responsible"


def _labels_of(outcome: str, labels: list[Label]) -> list[Label]:
    """A label that makes one party responsible is a negative label for the other outcomes."""
    verdicts = [x for x in labels if x.outcome in RESPONSIBLE and x.happened]
    return most_trusted(
        Label(x.trip_id, outcome, x.outcome == outcome, x.source, x.time_s, x.weight)
        for x in verdicts
    )


def _positions(path: TableSource, reading: ReadOptions, notes: list[str]) -> Positions:
    """A position with no party is the driver's."""
    rows = tables.read_side_file(path, "positions", _POSITION_COLUMNS, reading)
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
