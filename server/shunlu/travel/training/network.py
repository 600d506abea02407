"""The ranking network: the features and the periodic interest, under one of two heads."""

import numpy as np
import torch
from torch import Tensor, nn

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.funnel import FunnelHead
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.funnel import Funnel
from shunlu.learning.parity import check_parity
from shunlu.travel.rankers import LIST_LENGTH
from shunlu.travel.recall import FEATURES
from shunlu.travel.training.lists import Lists
from shunlu.travel.training.periodic import PeriodicInterest
from shunlu_kernels.travel_history import Singles

SCHEDULE = Schedule(
    learning_rate=2e-3, batch_rows=64, max_epochs=6, checks_per_epoch=2, patience_checks=4
)
_HIDDEN, _SHARED = 64, 32
# So that a feature that hardly varied in training cannot run wild later.
_LEAST_SPREAD = 0.2


class RankingNetwork(nn.Module):
    centres: Tensor
    scales: Tensor

    def __init__(self, lists: Lists, width: int, funnel: Funnel | None) -> None:
        super().__init__()
        sample = torch.from_numpy(lists.features[:: 1 + len(lists.rows) // 2000]).flatten(0, 1)
        spreads = sample.std(0)
        self.register_buffer("centres", sample.mean(0))
        self.register_buffer("scales", (spreads > 0) / spreads.clamp(_LEAST_SPREAD))
        self.features = nn.Linear(len(FEATURES), _HIDDEN)
        self.periodic = PeriodicInterest(width, _HIDDEN)
        self.join = nn.Sequential(nn.ReLU(), nn.Linear(_HIDDEN, _SHARED), nn.ReLU())
        self.head: FunnelHead | nn.Linear = nn.Linear(_SHARED, 1)
        if funnel:
            self.head = FunnelHead(funnel, _SHARED, funnel.edge_rates(lists.labels[lists.is_real]))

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
        marks: Tensor,
        days: Tensor,
    ) -> Tensor:
        """[lists, length]. Under a funnel, the probability of its last step."""
        shared = self.shared(features, rows, vectors, sliced, past, marks, days)
        scores: Tensor = self.head(shared.flatten(0, 1))[:, -1]
        return scores.reshape(-1, features.shape[1])

    def loss(self, shared: Tensor, labels: Tensor, is_real: Tensor) -> Tensor:
        if isinstance(self.head, FunnelHead):
            return self.head.loss(shared[is_real], labels[is_real])
        log_shares = self.head(shared)[..., 0].masked_fill(~is_real, -1e4).log_softmax(1)
        chosen = labels[..., 0] & is_real
        loss: Tensor = -(log_shares * chosen).sum() / chosen.sum()
        return loss


def fit_ranking_network(lists: Lists, vectors: Singles, funnel: Funnel | None, seed: int) -> bytes:
    """The items' vectors are the towers', and stay as they are."""
    table = torch.from_numpy(vectors)

    def loss(network: RankingNetwork, *batch: Tensor) -> Tensor:
        features, rows, sliced, marks, days, labels, is_real = batch
        shared = network.shared(features, rows, table[rows], sliced, table[sliced], marks, days)
        return network.loss(shared, labels, is_real)

    train, validation = lists.split()
    network = fit_network(
        lambda: RankingNetwork(train, vectors.shape[1], funnel),
        loss,
        train,
        validation,
        SCHEDULE,
        seed,
    ).network
    return _exported(network, Lists._make(array[-16:] for array in lists), vectors)


def _exported(network: RankingNetwork, sample: Lists, vectors: Singles) -> bytes:
    served = np.arange(LIST_LENGTH) % sample.rows.shape[1]
    rows = sample.rows.take(served, 1)
    inputs = {"features": sample.features.take(served, 1), "rows": rows, "vectors": vectors[rows]}
    inputs |= {"sliced": sample.sliced, "past": vectors[sample.sliced]}
    inputs |= {"marks": sample.marks, "days": sample.days}
    graph = export_network(network, inputs, ["score"])
    check_parity(graph, inputs, {"score": predict(network, list(inputs.values()))}, "torch")
    return graph.SerializeToString()
