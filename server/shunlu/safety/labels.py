"""Stores labels of trip outcomes, and samples the riders to survey."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec
from xxhash import xxh3_64_intdigest

from shunlu.errors import InvalidInput, ShunluError
from shunlu.limits import check_id
from shunlu.safety.settings import LabelSettings
from shunlu.safety.stored import check_not_ahead, version_at, write_valid
from shunlu.store.collection import Collection
from shunlu.store.records import Receipt, Record, Store
from shunlu.units import DAY_S

RISKS = ("cancellation", "complaint", "incident", "off_platform_deal", "detour")
RESPONSIBLE = ("driver_responsible", "rider_responsible", "neither_responsible")
OUTCOMES = (*RISKS, "deviation", "abnormal_stop", *RESPONSIBLE)


class LabelSource(StrEnum):
    """The sources are listed from the most trusted to the least."""

    REVIEW = "review"
    TICKET = "ticket"
    SURVEY = "survey"
    SELF_TRAINING = "self_training"


class Label(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    trip_id: str
    outcome: str
    happened: bool
    source: LabelSource
    time_s: float = 0.0
    weight: float = 1.0
    """The label stands for this many trips."""


class Invitation(msgspec.Struct, frozen=True, gc=False):
    """An invitation records that a trip was sampled for a survey."""

    trip_id: str
    alert_kinds: tuple[str, ...]
    chance: float
    """This is the probability with which the trip was sampled."""


_LABELS = Collection("safety.label.1", Label)
_INVITATIONS = Collection("safety.invitation.1", Invitation)


def checked_outcome(outcome: str, field: str = "outcome") -> str:
    plain = "_".join(outcome.casefold().replace("-", " ").split())
    if plain not in OUTCOMES:
        # The value is not quoted, since it may be the text of a ticket.
        raise InvalidInput("BAD_VALUE", f"is none of {', '.join(OUTCOMES)}.", field)
    return plain


class Labels:
    def __init__(self, settings: LabelSettings, store: Store) -> None:
        self._settings = settings
        self._store = store

    def consider_survey(self, trip_id: str, alert_kinds: Sequence[str], now_s: float) -> bool:
        """Says whether to survey the rider. The answer is idempotent, and a yes is durable."""
        probability = self._settings.ask_alerted if alert_kinds else self._settings.ask_quiet
        if xxh3_64_intdigest(f"survey {trip_id}".encode()) >= probability * 2**64:
            return False
        invitation = Invitation(trip_id, tuple(sorted(set(alert_kinds))), probability)
        record = _INVITATIONS.record(
            trip_id, invitation, self._expiry_s(now_s), version=version_at(now_s)
        )
        self._store.write([record], now_s)
        return True

    def record(
        self, labels: Sequence[Label | ShunluError], now_s: float
    ) -> list[Receipt | ShunluError]:
        """An error among the labels keeps its position in the results."""
        surveyed = [
            x.trip_id for x in labels if isinstance(x, Label) and x.source is LabelSource.SURVEY
        ]
        invited = self._store.read(_INVITATIONS.kind, surveyed, now_s) if surveyed else {}

        def record_of(label: Label) -> Record:
            check_id(label.trip_id, "trip_id")
            check_not_ahead(label.time_s, now_s)
            if label.source is LabelSource.SURVEY and label.trip_id not in invited:
                message = (
                    "EndWatch did not choose this trip for a survey, so the answer has no weight. "
                    "Send what riders report unasked as a ticket."
                )
                raise InvalidInput("NOT_ASKED", message, "trip_id")
            id = f"{label.outcome} {label.source} {label.trip_id}"
            return _LABELS.record(
                id, label, self._expiry_s(now_s), version=version_at(label.time_s)
            )

        return write_valid(self._store, labels, record_of, now_s)

    def _expiry_s(self, now_s: float) -> float:
        return now_s + self._settings.keep_days * DAY_S


def stored_labels(store: Store, now_s: float) -> tuple[list[Label], list[Invitation]]:
    return _LABELS.scan(store, now_s), _INVITATIONS.scan(store, now_s)
