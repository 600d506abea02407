"""Serves a trained risk model, with the histories of the users in its training table."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.features.attributes import AttributeReader
from shunlu.features.schema import Schema
from shunlu.models.config import config_of
from shunlu.models.repository import Version
from shunlu.safety.classifier import LAYOUT_VERSION, Classifier, logit
from shunlu.safety.conversation import Party
from shunlu.safety.risk.booking import (
    BOOKING_FEATURES,
    HISTORY_FEATURES,
    Booking,
    History,
    booking_features,
    history_features,
)
from shunlu.safety.risk.inputs import BookingMonitor
from shunlu.zones import time_zone

RISK = "risk"


class RiskModelConfig(msgspec.Struct, frozen=True):
    version: int
    timezone: str
    schema: Schema
    """The schema encodes the user's own columns, which are the last features."""
    usual: dict[str, float]
    """Each outcome has a base rate, against which a probability counts as high."""
    typical: list[float | None]
    """Each feature has its median or mode, or None if it was mostly missing."""


class RiskModel:
    def __init__(self, version: Version) -> None:
        self.trees = trees = Classifier(version)
        self.config = config = config_of(version, RiskModelConfig, LAYOUT_VERSION, RISK)
        self.base_log_odds = {risk: logit(config.usual[risk]) for risk in trees.outcomes}
        self.histories = {party: _histories(version, party) for party in Party}
        self._zone = time_zone(config.timezone, "timezone")
        ours = trees.features[: len(trees.features) - len(config.schema.names)]
        self._columns = [BOOKING_FEATURES.index(name) for name in ours]
        self._reader = AttributeReader(config.schema)
        self.monitor = BookingMonitor(trees.name, trees.features, trees.inputs, config.schema.names)
        self._typical = np.array(config.typical, np.float32).reshape(1, len(trees.features))

    def row(self, booking: Booking) -> tuple[list[float], list[str]]:
        """Returns the model's features, and notes on the attributes that quote no value."""
        ours = booking_features(booking, self._zone)
        own, notes = self._attributes(booking.attributes)
        return [*(ours[at] for at in self._columns), *own], notes

    def log_ratios(
        self, party: Party, histories: Sequence[History]
    ) -> dict[str, NDArray[np.float32]]:
        """Gives each history's change in a typical booking's log odds, by outcome.

        The result is empty if the model has no history feature of that party.
        """
        features, names = self.trees.features, HISTORY_FEATURES[party]
        used = [at for at, name in enumerate(names) if name in features]
        if not used:
            return {}
        rows = self._typical.repeat(1 + len(histories), axis=0)
        values = np.array([history_features(each) for each in histories])
        rows[1:, [features.index(names[at]) for at in used]] = values[:, used]
        scores = self.trees.raw_scores(rows)
        return dict(zip(self.trees.outcomes, (scores[1:] - scores[0]).T, strict=True))

    def _attributes(self, given: Mapping[str, str]) -> tuple[list[float], list[str]]:
        """Text where the model learnt a number costs only that feature, and is never quoted."""
        reader, categorical = self._reader, self.config.schema.codes
        cells = {reader.feature_of(key): cell for key, cell in given.items()}
        values, notes = [], []
        for name in reader.names:
            cell = cells.get(name, "").strip()
            value = reader.value(name, cell)
            values.append(math.nan if value is None else value)
            if name not in cells:
                notes.append(f"{name} was not given.")
            elif cell and math.isnan(values[-1]):
                why = "new to the model" if name in categorical else "not a number"
                notes.append(f"{name} is {why}, and counts as missing.")
        if None in cells:
            notes.append("Some attributes are not among the model's columns.")
        return values, notes


def _histories(version: Version, party: Party) -> dict[int, History]:
    keys, counts = version.arrays[f"{party}_keys"], version.arrays[f"{party}_histories"]
    # Most users have one of a few short histories, which they can share.
    distinct, which = np.unique(counts, axis=0, return_inverse=True)
    shared = list(map(History._make, distinct.tolist()))
    return dict(zip(keys.tolist(), map(shared.__getitem__, which.tolist()), strict=True))
