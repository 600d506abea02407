"""Periodic interest: a network over a user's history, which is cut into time slices."""

import torch
from torch import Tensor, nn

from shunlu.travel.calendar import DAY_FEATURES
from shunlu_kernels.travel_history import SLICE_FEATURES, SLICES

WIDTH = 8
_HEADS = 2
_SUMMARY = 3 + SLICE_FEATURES


class SliceAttention(nn.Module):
    """Pools each slice by target attention, into [lists, targets, slices, summary]."""

    def __init__(self, vector_width: int) -> None:
        super().__init__()
        self.target = nn.Linear(vector_width, WIDTH, bias=False)
        self.past = nn.Linear(vector_width, WIDTH, bias=False)
        self.action_bias = nn.Linear(SLICE_FEATURES, 1)
        self.same_item_bias = nn.Parameter(torch.tensor(2.0))

    def forward(
        self, rows: Tensor, vectors: Tensor, sliced: Tensor, past: Tensor, action_features: Tensor
    ) -> Tensor:
        # The axes are lists, slices, actions and targets. The longest is last, for speed.
        similarity = self.past(past).flatten(1, 2) @ self.target(vectors).mT
        similarity = similarity.unflatten(1, sliced.shape[1:]).tanh()
        same = (sliced[..., None] == rows[:, None, None]).float()
        logits = 2 * similarity + self.same_item_bias * same + self.action_bias(action_features)
        # A softmax with one more choice, which is to attend to nothing.
        odds = logits.exp() * (sliced[..., None] >= 0).float()
        weights = odds / (1 + odds.sum(2, keepdim=True))
        on_itself = weights * same
        parts = [
            action_features.mT @ weights,
            action_features[..., :2].mT @ on_itself,
            (weights * similarity).sum(2, keepdim=True),
        ]
        return torch.cat(parts, 2).permute(0, 3, 1, 2)


class SliceTransformer(nn.Module):
    """A transformer layer over a sequence of slices, which outputs only the current slice."""

    heads: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.summary = nn.Linear(_SUMMARY, WIDTH)
        self.days = nn.Linear(DAY_FEATURES, WIDTH, bias=False)
        self.positions = nn.Parameter(0.1 * torch.randn(SLICES, WIDTH))
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.register_buffer("heads", torch.eye(_HEADS).repeat_interleave(WIDTH // _HEADS, 0))
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, summaries: Tensor, days: Tensor) -> Tensor:
        tokens = self.summary(summaries) + (self.days(days) + self.positions)[:, None]
        present = tokens[:, :, 0]
        logits = (self.query(present)[:, :, None] * self.key(tokens)) @ self.heads
        weights = logits.softmax(2) @ self.heads.T
        present = present + (weights * self.value(tokens)).sum(2)
        output: Tensor = present + self.feed(present)
        return output


class PeriodicInterest(nn.Module):
    """One transformer runs along consecutive slices, one across periods, and an MLP joins them."""

    def __init__(self, vector_width: int, width: int) -> None:
        super().__init__()
        self.attention = SliceAttention(vector_width)
        self.along, self.across = SliceTransformer(), SliceTransformer()
        self.join = nn.Sequential(
            nn.Linear(2 * WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, width)
        )

    def forward(
        self,
        rows: Tensor,
        vectors: Tensor,
        sliced: Tensor,
        past: Tensor,
        action_features: Tensor,
        days: Tensor,
    ) -> Tensor:
        summaries = self.attention(rows, vectors, sliced, past, action_features)
        along = self.along(summaries[:, :, :SLICES], days[:, :SLICES])
        across = self.across(summaries[:, :, SLICES:], days[:, SLICES:])
        joined: Tensor = self.join(torch.cat([along, across], 2))
        return joined
