"""The third generation: convolutions over the latest windows, beside the features.

It learns two tasks at once. Few trips have a verdict on deviation, but of every trip it is known
whether a ticket followed, and that shapes the layers that both tasks share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.parity import check_parity
from shunlu.models.repository import Artifact, Manifest
from shunlu.safety.training.deviation.cases import MODALITIES, Case, highest, stacked, telling
from shunlu.safety.training.fitting import GUESS_WEIGHT, confident_positives, gapped
from shunlu.safety.watch.deviation import DEVIATION, FEATURES, Matrix
from shunlu_kernels.trace_scores import CHANNELS, RECENT_WINDOWS

_SCHEDULE = Schedule(learning_rate=4e-3, max_epochs=25, patience_checks=6)
_TUNING_EVERY = 5
_FILTERS, _WIDTH = 16, 32
_LEAST_SPREAD = 0.3
# Chat and calls are each missing as a whole, so one feature of each tells.
_MAY_BE_MISSING = [columns[0] for columns in MODALITIES]


class SequenceNetwork(nn.Module):
    """From a row to the log odds of a deviation and of a ticket."""

    centre: Tensor
    spread: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        squashed = _squashed(sample[:, : len(FEATURES)])
        self.register_buffer("centre", squashed.mean(dim=0))
        self.register_buffer("spread", squashed.std(dim=0).clamp(min=_LEAST_SPREAD))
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


@dataclass(frozen=True)
class Network:
    network: SequenceNetwork
    guessed: int = 0

    @classmethod
    def fit(cls, cases: Sequence[Case], *, self_training: bool) -> "Network":
        """Every case has rows."""
        # Sorted by verdict, so that the tuning trips get their share of each.
        ordered = sorted(cases, key=lambda case: str(case.deviated))
        tuning = ordered[::_TUNING_EVERY]
        fitting = [case for i, case in enumerate(ordered) if i % _TUNING_EVERY]
        first = cls(_fitted(fitting, tuning))
        if not self_training:
            return first
        unknown = [i for i, case in enumerate(fitting) if case.deviated is None]
        chances = special.expit(highest(first.log_odds, [fitting[i] for i in unknown]))
        weights = [case.weight for case in fitting if case.deviated]
        sure = confident_positives(chances, len(weights))
        weight = GUESS_WEIGHT * float(np.median(weights))
        for i in (unknown[each] for each in sure):
            fitting[i] = replace(fitting[i], deviated=True, weight=weight)
        return cls(_fitted(fitting, tuning), len(sure)) if len(sure) else first

    def log_odds(self, rows: Matrix) -> NDArray[Any]:
        return predict(self.network, [rows])[:, 0]

    def export(self, cases: Sequence[Case], held_out: Sequence[Case]) -> Artifact:
        sample = {"features": stacked(case.rows for case in cases[:200])}
        model = export_network(self.network, sample, ["raw_scores"])
        expected = {"raw_scores": predict(self.network, [sample["features"]])}
        check_parity(model, sample, expected, "torch")
        manifest = Manifest(kind=DEVIATION, features=list(FEATURES))
        return Artifact(manifest, model.SerializeToString(), {})


def _fitted(fitting: Sequence[Case], tuning: Sequence[Case]) -> SequenceNetwork:
    has_tickets = any(case.has_ticket for case in fitting)
    arrays, sample = _arrays(fitting, has_tickets), _arrays(tuning, has_tickets)
    rows = torch.from_numpy(arrays[0])
    return fit_network(lambda: SequenceNetwork(rows), _loss, arrays, sample, _SCHEDULE).network


def _arrays(cases: Sequence[Case], has_tickets: bool) -> list[NDArray[Any]]:
    """Rows, and targets and weights by task. A task's weights have a mean of 1, or are all 0."""
    cases = [case for case in cases if has_tickets or case.deviated is not None]
    rows, owners, shares = telling(cases)
    rows, sources = gapped(rows, MODALITIES)
    owners, shares = owners[sources], shares[sources]
    targets = np.array([(bool(case.deviated), case.has_ticket) for case in cases], np.float32)
    by_case = [(case.weight * (case.deviated is not None), has_tickets) for case in cases]
    weights = np.array(by_case)[owners] * shares[:, None]
    weights /= np.maximum(weights.mean(axis=0), 1e-12)
    return [rows, targets[owners], weights.astype(np.float32)]


def _loss(network: nn.Module, rows: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(network(rows), targets, weights)


def _squashed(features: Tensor) -> Tensor:
    known = torch.where(features.isnan(), 0.0, features)
    return known.sign() * (1 + known.abs()).log()
