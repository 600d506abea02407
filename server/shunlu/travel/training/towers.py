"""The two towers as networks, and their sampled softmax."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag

from shunlu.learning.deep.layers import embedding
from shunlu.travel.recall import CONTEXT
from shunlu_kernels.travel_history import LATEST_WIDTH, Rows

WIDTH = 32
_HIDDEN = 64
_HEADS = 2
_UNIFORM_NEGATIVES = 256
_ID_DROPOUT = 0.2


class UserTower(nn.Module):
    """The state and the profile make the query, and so decide which past actions count."""

    def __init__(self) -> None:
        super().__init__()
        self.fuse = nn.Sequential(
            nn.Linear(len(CONTEXT) + 2 * WIDTH, _HIDDEN), nn.ReLU(), nn.Dropout(0.2)
        )
        self.query = nn.Linear(_HIDDEN, _HEADS * (WIDTH + LATEST_WIDTH))
        self.out = nn.Linear(_HIDDEN + (_HEADS + 2) * WIDTH, WIDTH)
        self.dropout = nn.Dropout(0.2)

    def forward(self, context: Tensor, words: Tensor, latest: Tensor, marks: Tensor) -> Tensor:
        is_action = marks[:, :, 1:2].sign()  # The weight for being recent is 0 only in padding.
        latest = latest * is_action
        said = words.sum(1)
        usual = latest.sum(1) / (1 + is_action.sum(1))
        situation = self.fuse(torch.cat([context, said, usual], 1))
        queries = self.query(situation).unflatten(1, (_HEADS, -1))
        logits = queries @ torch.cat([latest, marks], 2).mT + 30 * (is_action.mT - 1)
        attended = (logits.softmax(2) @ latest).flatten(1)
        fused = torch.cat([situation, self.dropout(torch.cat([attended, said, usual], 1))], 1)
        taste: Tensor = self.out(fused) + said + usual
        return taste


class TwoTowers(nn.Module):
    codes: Tensor

    def __init__(self, words: int, item_codes: Rows) -> None:
        super().__init__()
        self.words = embedding(1 + words, WIDTH)
        self.words.padding_idx = 0
        nn.init.zeros_(self.words.weight[0])
        self.user = UserTower()
        self.register_buffer("codes", torch.from_numpy(item_codes), persistent=False)

    def items(self, rows: Tensor) -> Tensor:
        """Ids are dropped at times, so that the attributes learn to stand alone."""
        distinct, at = torch.unique(rows, return_inverse=True)
        codes = self.codes[distinct]
        if self.training:
            codes[:, 0] *= torch.rand(len(codes)) > _ID_DROPOUT
        vectors = embedding_bag(codes, self.words.weight, mode="sum", padding_idx=0)
        return nn.functional.embedding(at, vectors)


def sampled_loss(shares: Tensor, towers: TwoTowers, batch: Sequence[Tensor]) -> Tensor:
    """A softmax over the batch's own items and some drawn evenly from the catalogue.

    A popular item is in more batches, and would be punished as a negative for that alone. Taking
    the log of its chance of being there from its logit undoes this. `shares` are of the targets.
    """
    context, words, latest, marks, targets = batch
    draws = None if towers.training else torch.Generator().manual_seed(0)
    evenly = torch.randint(len(shares), (_UNIFORM_NEGATIVES,), generator=draws)
    rows, at = torch.unique(torch.cat([targets, evenly]), return_inverse=True)
    vectors = towers.items(torch.cat([rows, latest.flatten()]))
    past = torch.unflatten(vectors[len(rows) :], 0, latest.shape)
    taste = towers.user(context, towers.words(words), past, marks)
    expected = len(targets) * shares[rows] + _UNIFORM_NEGATIVES / len(shares)
    log_chances = torch.log(-torch.expm1(-expected))
    return cross_entropy(taste @ vectors[: len(rows)].T - log_chances, at[: len(targets)])
