"""Networks whose `forward` gives the outcome under each arm: log odds, or a standardised amount."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEAD_WIDTH, LATENT_SIZE = 64, 32, 16


class UpliftNetwork(nn.Module):
    def __init__(self, is_money: bool) -> None:
        super().__init__()
        self.is_money = is_money

    def loss(self, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        """Returns the training loss. Early stopping uses the outcome loss alone."""
        return self.outcome_loss(self(design), arms, outcomes)

    def outcome_loss(self, margins: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        if self.is_money:
            return functional.mse_loss(_factual(margins, arms), outcomes)
        return functional.binary_cross_entropy_with_logits(_factual(margins, arms), outcomes)

    def expected(self, margins: Tensor) -> Tensor:
        return margins if self.is_money else margins.sigmoid()


class Heads(nn.Module):
    """It has a small network for each arm."""

    def __init__(self, inputs: int, arms: int, start: float) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_perceptron(inputs, HEAD_WIDTH, 1) for _ in range(arms))
        self.start = start

    def forward(self, shared: Tensor) -> Tensor:
        return torch.cat([head(shared) for head in self.heads], 1) + self.start


class TARNet(UpliftNetwork):
    """It has shared layers, and then a head for each arm."""

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(is_money)
        self.shared = nn.Sequential(_perceptron(inputs, WIDTH, WIDTH), nn.ELU())
        self.heads = Heads(WIDTH, arms, start)

    def forward(self, design: Tensor) -> Tensor:
        margins: Tensor = self.heads(self.shared(design))
        return margins


class DragonNet(TARNet):
    """It adds a propensity head and targeted regularisation to TARNet."""

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(inputs, arms, is_money, start)
        self.propensity = nn.Linear(WIDTH, arms)
        self.epsilons = nn.Parameter(torch.zeros(arms))

    def loss(self, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        shared = self.shared(design)
        margins, log_odds = self.heads(shared), self.propensity(shared)
        targeted = self.expected(margins) + self.epsilons / log_odds.softmax(1).clamp(min=0.02)
        return (
            self.outcome_loss(margins, arms, outcomes)
            + functional.cross_entropy(log_odds, arms)
            + functional.mse_loss(_factual(targeted, arms), outcomes)
        )


class CEVAE(UpliftNetwork):
    """In this variational autoencoder, a latent confounder explains features, arm and outcome.

    A new row has no arm or outcome, so auxiliary networks infer both. Inference uses means in place
    of samples, so that a row always gets the same prediction.
    """

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(is_money)
        self.infer_arm = _perceptron(inputs, HEAD_WIDTH, arms)
        self.infer_outcomes = TARNet(inputs, arms, is_money, start)
        self.encode = _perceptron(inputs + arms + 1, WIDTH, 2 * LATENT_SIZE)
        self.decode_design = _perceptron(LATENT_SIZE, WIDTH, inputs)
        self.decode_arm = nn.Linear(LATENT_SIZE, arms)
        self.decode_outcomes = Heads(LATENT_SIZE, arms, start)
        self.one_hot = nn.Buffer(torch.eye(arms))

    def forward(self, design: Tensor) -> Tensor:
        probabilities = self.infer_arm(design).softmax(1)
        inferred = self.expected(self.infer_outcomes(design))
        margins = []
        for arm, one_hot in enumerate(self.one_hot):
            latent, _ = self._latent(design, one_hot.expand_as(probabilities), inferred[:, arm])
            margins.append(probabilities[:, arm, None] * self.decode_outcomes(latent))
        return torch.stack(margins).sum(0)

    def loss(self, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        mean, log_variance = self._latent(design, self.one_hot[arms], outcomes)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        kl_divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        total: Tensor = (
            kl_divergence
            + ((self.decode_design(latent) - design) ** 2).sum(1).mean() * 2  # A deviation of 0.5.
            + functional.cross_entropy(self.decode_arm(latent), arms)
            + self.outcome_loss(self.decode_outcomes(latent), arms, outcomes)
            + functional.cross_entropy(self.infer_arm(design), arms)
            + self.infer_outcomes.loss(design, arms, outcomes)
        )
        return total

    def _latent(self, design: Tensor, one_hot: Tensor, outcomes: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encode(torch.cat([design, one_hot, outcomes[:, None]], 1))
        return encoded[:, :LATENT_SIZE], encoded[:, LATENT_SIZE:].clamp(-8, 4)


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), nn.Linear(hidden, outputs))


def _factual(by_arm: Tensor, arms: Tensor) -> Tensor:
    return by_arm.gather(1, arms[:, None]).squeeze(1)
