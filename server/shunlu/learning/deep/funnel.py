"""ESMM, ESM² and HM³, as one head for any network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from shunlu.learning.funnel import Funnel

TOWER_WIDTH = 16
LEAST_PROBABILITY = 1e-7


class FunnelHead(nn.Module):
    """Maps a shared representation [n, width] to each step's probability [n, steps].

    Each edge has a small tower of its own. No edge has a target: all are learnt through their
    products, on every impression. `rates`, from `Funnel.edge_rates`, is where they start.
    """

    own_tower: Tensor

    def __init__(self, funnel: Funnel, width: int, rates: Sequence[float]) -> None:
        super().__init__()
        self.funnel = funnel
        edges = len(funnel.edges)
        self.towers = nn.Linear(width, edges * TOWER_WIDTH)
        self.tops = nn.Parameter(torch.randn(edges * TOWER_WIDTH, 1) * 0.05)
        self.bias = nn.Parameter(torch.tensor(rates).logit())
        self.register_buffer("own_tower", torch.eye(edges).repeat_interleave(TOWER_WIDTH, dim=0))

    def logits(self, shared: Tensor) -> Tensor:
        """Returns the log odds of each edge, [n, edges]."""
        return torch.addmm(self.bias, self.towers(shared).relu(), self.tops * self.own_tower)

    def forward(self, shared: Tensor) -> Tensor:
        return step_probabilities(self.funnel, self.logits(shared))

    def loss(self, shared: Tensor, labels: Tensor) -> Tensor:
        """`labels` is [n, steps], from `Funnel.label`."""
        return step_losses(self.funnel, self.logits(shared), labels).sum(dim=1).mean()


def step_probabilities(funnel: Funnel, logits: Tensor) -> Tensor:
    """Computes each step's probability from the edges' log odds, in few ONNX nodes."""
    # ONNX Runtime's sigmoid is an approximation, which can reach 0 and pass 1.
    edges = iter(torch.split(logits.sigmoid().clamp(LEAST_PROBABILITY, 1.0), 1, dim=1))
    share = next(edges)  # Of those still in the funnel, who took the latest step.
    probabilities, inside = [share], None
    for before in funnel.steps[:-1]:
        if before in funnel.optional:
            after_taking, after_skip = next(edges), next(edges)
            share = after_skip + share * (after_taking - after_skip)
        else:
            inside, share = probabilities[-1], next(edges)
        probabilities.append(share if inside is None else inside * share)
    return torch.cat(probabilities, dim=1)


def step_losses(funnel: Funnel, logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the cross-entropy of each step's probability, [n, steps].

    A yes and a no are each a sum over paths, in logarithms. Nothing is taken from 1, so the loss
    and its slope stay right where a probability itself would round to 0 or 1.
    """
    edges = zip(logsigmoid(logits).unbind(1), logsigmoid(-logits).unbind(1), strict=True)
    took, missed = next(edges)
    gone = None  # Missed an earlier step that is not optional.
    yeses, noes = [took], [missed]
    for before in funnel.steps[:-1]:
        yes, no = next(edges)
        yes, no = took + yes, took + no
        if before in funnel.optional:
            yes_after_skip, no_after_skip = next(edges)
            yes, no = yes.logaddexp(missed + yes_after_skip), no.logaddexp(missed + no_after_skip)
        else:
            gone = noes[-1]
        took, missed = yes, no
        yeses.append(took)
        noes.append(missed if gone is None else gone.logaddexp(missed))
    return -torch.where(labels.bool(), torch.stack(yeses, dim=1), torch.stack(noes, dim=1))
