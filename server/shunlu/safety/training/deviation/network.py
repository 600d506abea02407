"""Trains a 1-D convolutional network on the latest windows, beside the tabular features.

The training is multi-task. Few trips have a deviation label, but every trip is known to have a
ticket or not, and that shapes the shared layers.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.model import FittedModel
from shunlu.learning.parity import check_parity
from shunlu.models.repository import Artifact, Manifest
from shunlu.safety.training.deviation.examples import (
    MODALITIES,
    DeviationFit,
    TripExample,
    training_rows,
)
from shunlu.safety.training.self_training import self_train_trips
from shunlu.safety.training.trees import drop_groups
from shunlu.safety.watch.deviation import DEVIATION, FEATURES
from shunlu_kernels.trace_scores import CHANNELS, RECENT_WINDOWS

_SCHEDULE = Schedule(learning_rate=4e-3, max_epochs=25, patience_checks=6)
_VALIDATION_EVERY = 5
_PARITY_ROWS = 1000
_FILTERS, _WIDTH = 16, 32
_MIN_STD = 0.3
# Chat and calls are each missing as a whole, so one feature of each tells.
_MAY_BE_MISSING = [columns[0] for columns in MODALITIES]


class SequenceNetwork(nn.Module):
    """Maps a row to the log odds of a deviation and of a ticket."""

    centre: Tensor
    spread: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        squashed = _squashed(sample[:, : len(FEATURES)])
        self.register_buffer("centre", squashed.mean(dim=0))
        self.register_buffer("spread", squashed.std(dim=0).clamp(min=_MIN_STD))
        self.sequence = nn.Sequential(
            nn.Conv1d(CHANNELS, _FILTERS, 4, stride=2),
            nn.ReLU(),
            nn.Conv1d(_FILTERS, _FILTERS, 3, stride=2),
            nn.ReLU(),
        )
        inputs = 2 * _FILTERS + len(FEATURES) + len(_MAY_BE_MISSING)
        self.shared = nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Dropout(0.2))
        self.heads = nn.Linear(_WIDTH, 2)

    def forward(self, features: Tensor) -> Tensor:
        static, recent = features[:, : len(FEATURES)], features[:, len(FEATURES) :]
        steps = self.sequence(recent.reshape(-1, RECENT_WINDOWS, CHANNELS).transpose(1, 2))
        parts = (
            steps.mean(dim=2),
            steps[:, :, -1],
            (_squashed(static) - self.centre) / self.spread,
            static[:, _MAY_BE_MISSING].isnan().float(),
        )
        deviation, rest = self.heads(self.shared(torch.cat(parts, dim=1))).unbind(dim=1)
        # A ticket is partly the effect of a deviation, so tickets teach that head too.
        return torch.stack([deviation, deviation / 2 + rest], dim=1)


def fit_sequence_network(trips: Sequence[TripExample], self_training: bool) -> DeviationFit:
    """Every trip must have rows."""
    # Sorting by label stratifies the split.
    ordered = sorted(trips, key=lambda trip: str(trip.deviated))
    train = [trip for i, trip in enumerate(ordered) if i % _VALIDATION_EVERY]
    fit = partial(_fit, validation=ordered[::_VALIDATION_EVERY])
    return self_train_trips(fit, train) if self_training else fit(train)


def _fit(train: Sequence[TripExample], validation: Sequence[TripExample]) -> DeviationFit:
    has_tickets = any(trip.has_ticket for trip in train)
    arrays, held_out = _arrays(train, has_tickets), _arrays(validation, has_tickets)
    rows = torch.from_numpy(arrays[0])
    network = fit_network(lambda: SequenceNetwork(rows), _loss, arrays, held_out, _SCHEDULE).network

    def export(_: Sequence[TripExample]) -> Artifact:
        sample = {"features": arrays[0][:: 1 + len(rows) // _PARITY_ROWS]}
        model = export_network(network, sample, ["raw_scores"])
        check_parity(model, sample, {"raw_scores": predict(network, [*sample.values()])}, "torch")
        return Artifact(
            Manifest(kind=DEVIATION, features=list(FEATURES)), model.SerializeToString()
        )

    return FittedModel(lambda features: predict(network, [features])[:, 0], export)


def _arrays(trips: Sequence[TripExample], has_tickets: bool) -> list[NDArray[Any]]:
    """Gives the rows, and each task's targets and weights. The weights average 1, or are all 0."""
    trips = [trip for trip in trips if has_tickets or trip.deviated is not None]
    rows, owners, shares = training_rows(trips)
    rows, sources = drop_groups(rows, MODALITIES)
    owners, shares = owners[sources], shares[sources]
    targets = np.array([(bool(trip.deviated), trip.has_ticket) for trip in trips], np.float32)
    by_trip = [(trip.weight * (trip.deviated is not None), has_tickets) for trip in trips]
    weights = np.array(by_trip)[owners] * shares[:, None]
    weights /= np.maximum(weights.mean(axis=0), 1e-12)
    return [rows, targets[owners], weights.astype(np.float32)]


def _loss(network: nn.Module, rows: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(network(rows), targets, weights)


def _squashed(features: Tensor) -> Tensor:
    known = torch.where(features.isnan(), 0.0, features)
    return known.sign() * (1 + known.abs()).log()
