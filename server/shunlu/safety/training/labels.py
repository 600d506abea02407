"""Reads, merges and weights labels, so that each trip and outcome has one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.safety.labels import Invitation, Label, LabelSource, checked_outcome
from shunlu.safety.training.tables import TRIP_ID, read_side_file
from shunlu.tables import Column, ReadOptions, TableSource, write_table

LABEL_COLUMNS = (
    TRIP_ID,
    Column("outcome", "text", synonyms=("category", "kind", "type")),
    Column("happened", "boolean", required=False, synonyms=("upheld",)),
    Column("source", "text", required=False),
    Column("time", "time", required=False),
    Column("weight", "number", required=False),
)
_TRUST = {source: -rank for rank, source in enumerate(LabelSource)}


def read_labels(path: TableSource, reading: ReadOptions) -> tuple[list[Label], list[str]]:
    """Reads tickets or the output of `shunlu safety labels`, with notes on bad rows.

    A rename applies if it is written `labels.OURS`.
    """
    rows = read_side_file(path, "labels", LABEL_COLUMNS, reading)

    def label(row: int) -> Label:
        source = rows.text("source", row).casefold() or LabelSource.TICKET
        if source not in _TRUST:
            raise InvalidInput("BAD_VALUE", f"is none of {', '.join(LabelSource)}.", "source")
        happened, weight = rows.number("happened", row), rows.number("weight", row)
        if happened is None and source != LabelSource.TICKET:
            raise InvalidInput("MISSING_VALUE", "only a ticket may leave it blank.", "happened")
        if weight is not None and not 0 < weight < math.inf:
            raise InvalidInput("BAD_VALUE", f"{weight:g} is not above 0.", "weight")
        trip_id, outcome = rows.text("trip_id", row), checked_outcome(rows.text("outcome", row))
        time_s = rows.number("time", row) or 0
        return Label(trip_id, outcome, happened != 0, LabelSource(source), time_s, weight or 1)

    labels = most_trusted(rows.each(label).values())
    rows.require_some()
    return labels, rows.summary()


def write_labels(path: Path, labels: Sequence[Label]) -> None:
    times_us = [round(label.time_s * 1e6) or None for label in labels]
    columns = {
        "trip_id": [label.trip_id for label in labels],
        "outcome": [label.outcome for label in labels],
        "happened": np.array([label.happened for label in labels], np.int64),
        "source": [label.source.value for label in labels],
        "time": np.array(times_us, "datetime64[us]"),
        "weight": np.array([label.weight for label in labels], np.float64),
    }
    write_table(path, columns)  # type: ignore[arg-type]


def most_trusted(labels: Iterable[Label]) -> list[Label]:
    """Keeps one label per trip and outcome: by source, then the latest, then a positive."""
    by_trust = sorted(labels, key=lambda x: (_TRUST[x.source], x.time_s, x.happened))
    return [label for _, label in sorted({(x.trip_id, x.outcome): x for x in by_trust}.items())]


def weighted(labels: Iterable[Label], invitations: Sequence[Invitation]) -> list[Label]:
    """Applies `most_trusted`, and gives survey answers inverse probability weights.

    A weight is 1 / (sampling probability × response rate). The response rate is measured separately
    for alerted and quiet trips, whose riders differ. No reply is never a negative.
    """
    by_outcome = defaultdict(list)
    for label in most_trusted(labels):
        by_outcome[label.outcome].append(label)
    invited = {each.trip_id: each for each in invitations}
    merged = []
    for found in by_outcome.values():
        sources = {label.trip_id: label.source for label in found}
        asked, replied = Counter[bool](), Counter[bool]()
        for trip_id, each in invited.items():
            source = sources.get(trip_id)
            asked[bool(each.alert_kinds)] += source not in (LabelSource.REVIEW, LabelSource.TICKET)
            replied[bool(each.alert_kinds)] += source is LabelSource.SURVEY
        for label in found:
            if label.source is LabelSource.SURVEY and (invitation := invited.get(label.trip_id)):
                reply_rate = (
                    replied[bool(invitation.alert_kinds)] / asked[bool(invitation.alert_kinds)]
                )
                label = msgspec.structs.replace(label, weight=1 / (invitation.chance * reply_rate))
            merged.append(label)
    return merged


def reply_rates(labels: Iterable[Label], invitations: Sequence[Invitation]) -> list[str]:
    replied = {label.trip_id for label in labels if label.source is LabelSource.SURVEY}
    lines = []
    for kind, has_alerts in (("alerted", True), ("quiet", False)):
        if asked := [each for each in invitations if bool(each.alert_kinds) is has_alerts]:
            share = sum(each.trip_id in replied for each in asked) / len(asked)
            lines.append(
                f"Riders were asked about {len(asked):,} {kind} trips; {share:.0%} replied."
            )
    return lines
