"""Periodic interest: what the grid of a user's past says about one item, now."""

import torch
from torch import Tensor, nn

from shunlu.travel.calendar import SLICE_MARKS
from shunlu_kernels.travel_history import SLICE_WIDTH, SLICES

WIDTH = 8
_HEADS = 2
_SUMMARY = 3 + SLICE_WIDTH


class SliceAttention(nn.Module):
    """Sums up each slice as each target sees it: [lists, targets, slices, summary]."""

    def __init__(self, vector_width: int) -> None:
        super().__init__()
        self.target = nn.Linear(vector_width, WIDTH, bias=False)
        self.past = nn.Linear(vector_width, WIDTH, bias=False)
        self.circumstances = nn.Linear(SLICE_WIDTH, 1)
        self.sameness = nn.Parameter(torch.tensor(2.0))

    def forward(
        self, rows: Tensor, vectors: Tensor, sliced: Tensor, past: Tensor, marks: Tensor
    ) -> Tensor:
        # Lists, slices, actions, targets: the longest axis is last, where it is fastest.
        alike = self.past(past).flatten(1, 2) @ self.target(vectors).mT
        alike = alike.unflatten(1, sliced.shape[1:]).tanh()
        same = (sliced[..., None] == rows[:, None, None]).float()
        logits = 2 * alike + self.sameness * same + self.circumstances(marks)
        # A softmax with one more choice, which is to attend to nothing.
        odds = logits.exp() * (sliced[..., None] >= 0).float()
        weights = odds / (1 + odds.sum(2, keepdim=True))
        on_itself = weights * same
        parts = [
            marks.mT @ weights,
            marks[..., :2].mT @ on_itself,
            (weights * alike).sum(2, keepdim=True),
        ]
        return torch.cat(parts, 2).permute(0, 3, 1, 2)


class SliceTransformer(nn.Module):
    """A transformer layer over one line of slices. Only the present slice's output is wanted."""

    heads: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.summary = nn.Linear(_SUMMARY, WIDTH)
        self.days = nn.Linear(SLICE_MARKS, WIDTH, bias=False)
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
    """One transformer along consecutive slices, one across periods, and an MLP that joins them."""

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
        marks: Tensor,
        days: Tensor,
    ) -> Tensor:
        summaries = self.attention(rows, vectors, sliced, past, marks)
        along = self.along(summaries[:, :, :SLICES], days[:, :SLICES])
        across = self.across(summaries[:, :, SLICES:], days[:, SLICES:])
        joined: Tensor = self.join(torch.cat([along, across], 2))
        return joined
