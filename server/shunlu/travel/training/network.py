"""The ranking network: features and periodic interest, under a funnel or a softmax head."""

import numpy as np
import torch
from torch import Tensor, nn

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.funnel import FunnelHead
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.funnel import Funnel
from shunlu.learning.importance import MAX_ROWS, Importance, permutation_importance
from shunlu.learning.parity import check_parity
from shunlu.travel.network_ranker import LIST_LENGTH, SELECTED_LENGTH
from shunlu.travel.recall import FEATURES
from shunlu.travel.training.lists import RankingLists
from shunlu.travel.training.periodic import PeriodicInterest
from shunlu_kernels.travel_history import Float32Array

SCHEDULE = Schedule(
    learning_rate=2e-3, batch_rows=64, max_epochs=6, checks_per_epoch=2, patience_checks=4
)
_HIDDEN, _SHARED = 64, 32
# This floor stops a feature that hardly varied in training from blowing up at inference.
_MIN_STD = 0.2


class RankingNetwork(nn.Module):
    centres: Tensor
    scales: Tensor

    def __init__(self, lists: RankingLists, width: int, funnel: Funnel | None) -> None:
        super().__init__()
        sample = torch.from_numpy(lists.features[:: 1 + len(lists.rows) // 2000]).flatten(0, 1)
        stds = sample.std(0)
        self.register_buffer("centres", sample.mean(0))
        self.register_buffer("scales", (stds > 0) / stds.clamp(_MIN_STD))
        self.features = nn.Linear(len(FEATURES), _HIDDEN)
        self.periodic = PeriodicInterest(width, _HIDDEN)
        self.join = nn.Sequential(nn.ReLU(), nn.Linear(_HIDDEN, _SHARED), nn.ReLU())
        self.head: FunnelHead | nn.Linear = nn.Linear(_SHARED, 1)
        if funnel:
            self.head = FunnelHead(funnel, _SHARED, funnel.edge_rates(lists.labels[lists.mask]))

    def shared(self, features: Tensor, *history: Tensor) -> Tensor:
        hidden = self.features((features - self.centres) * self.scales)
        shared: Tensor = self.join(hidden + self.periodic(*history))
        return shared

    def forward(
        self,
        features: Tensor,
        rows: Tensor,
        vectors: Tensor,
        sliced: Tensor,
        past: Tensor,
        action_features: Tensor,
        days: Tensor,
    ) -> Tensor:
        """Returns scores as [lists, length]. A funnel's are the probabilities of its last step."""
        shared = self.shared(features, rows, vectors, sliced, past, action_features, days)
        scores: Tensor = self.head(shared.flatten(0, 1))[:, -1]
        return scores.reshape(-1, features.shape[1])

    def loss(self, shared: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        if isinstance(self.head, FunnelHead):
            return self.head.loss(shared[mask], labels[mask])
        log_probabilities = self.head(shared)[..., 0].masked_fill(~mask, -1e4).log_softmax(1)
        positives = labels[..., 0] & mask
        loss: Tensor = -(log_probabilities * positives).sum() / positives.sum()
        return loss


def fit_ranking_network(
    lists: RankingLists, vectors: Float32Array, funnel: Funnel | None, seed: int
) -> tuple[bytes, Importance]:
    """Returns the ONNX graph, and its importance. The towers' item vectors are frozen."""
    table = torch.from_numpy(vectors)

    def loss(network: RankingNetwork, *batch: Tensor) -> Tensor:
        features, rows, sliced, action_features, days, labels, mask = batch
        shared = network.shared(
            features, rows, table[rows], sliced, table[sliced], action_features, days
        )
        return network.loss(shared, labels, mask)

    train, validation = lists.split()
    network = fit_network(
        lambda: RankingNetwork(train, vectors.shape[1], funnel),
        loss,
        train,
        validation,
        SCHEDULE,
        seed,
    ).network
    onnx = _exported(network, RankingLists._make(array[-16:] for array in lists), vectors)
    return onnx, _importance(network, validation, vectors)


def _importance(network: RankingNetwork, lists: RankingLists, vectors: Float32Array) -> Importance:
    """Each list keeps its user's history, so whole lists are sampled, and no rows."""
    drawn = np.random.default_rng(0).permutation(len(lists.rows))[: MAX_ROWS // lists.rows.shape[1]]
    sample = RankingLists._make(array[drawn] for array in lists)
    rest = sample.rows, vectors[sample.rows], sample.sliced, vectors[sample.sliced]

    def scores(rows: Float32Array) -> Float32Array:
        features = rows.reshape(sample.features.shape)
        return predict(network, [features, *rest, sample.action_features, sample.days]).ravel()

    return permutation_importance(scores, sample.features.reshape(-1, len(FEATURES)), FEATURES)


def _exported(network: RankingNetwork, sample: RankingLists, vectors: Float32Array) -> bytes:
    length = SELECTED_LENGTH if isinstance(network.head, FunnelHead) else LIST_LENGTH
    served = np.arange(length) % sample.rows.shape[1]
    rows = sample.rows.take(served, 1)
    inputs = {"features": sample.features.take(served, 1), "rows": rows, "vectors": vectors[rows]}
    inputs |= {"sliced": sample.sliced, "past": vectors[sample.sliced]}
    inputs |= {"marks": sample.action_features, "days": sample.days}
    graph = export_network(network, inputs, ["score"])
    check_parity(graph, inputs, {"score": predict(network, list(inputs.values()))}, "torch")
    return graph.SerializeToString()
