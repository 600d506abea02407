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
        """What training lowers. It stops early by the misfit of the outcomes alone."""
        return self.misfit(self(design), arms, outcomes)

    def misfit(self, margins: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        if self.is_money:
            return functional.mse_loss(_of_own(margins, arms), outcomes)
        return functional.binary_cross_entropy_with_logits(_of_own(margins, arms), outcomes)

    def expected(self, margins: Tensor) -> Tensor:
        return margins if self.is_money else margins.sigmoid()


class Heads(nn.Module):
    """A small network for each arm."""

    def __init__(self, inputs: int, arms: int, start: float) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_perceptron(inputs, HEAD_WIDTH, 1) for _ in range(arms))
        self.start = start

    def forward(self, shared: Tensor) -> Tensor:
        return torch.cat([head(shared) for head in self.heads], 1) + self.start


class TARNet(UpliftNetwork):
    """Shared layers, then a head for each arm."""

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(is_money)
        self.shared = nn.Sequential(_perceptron(inputs, WIDTH, WIDTH), nn.ELU())
        self.heads = Heads(WIDTH, arms, start)

    def forward(self, design: Tensor) -> Tensor:
        margins: Tensor = self.heads(self.shared(design))
        return margins


class DragonNet(TARNet):
    """TARNet with a head for the propensity, and targeted regularisation."""

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(inputs, arms, is_money, start)
        self.propensity = nn.Linear(WIDTH, arms)
        self.nudges = nn.Parameter(torch.zeros(arms))

    def loss(self, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        shared = self.shared(design)
        margins, log_odds = self.heads(shared), self.propensity(shared)
        nudged = self.expected(margins) + self.nudges / log_odds.softmax(1).clamp(min=0.02)
        return (
            self.misfit(margins, arms, outcomes)
            + functional.cross_entropy(log_odds, arms)
            + functional.mse_loss(_of_own(nudged, arms), outcomes)
        )


class CEVAE(UpliftNetwork):
    """A variational autoencoder in which one hidden cause explains features, arm and outcome.

    A new row has no arm or outcome, so both are guessed on the way to its hidden cause. Means
    stand in for samples there, so that a row always gets the same answer.
    """

    def __init__(self, inputs: int, arms: int, is_money: bool, start: float) -> None:
        super().__init__(is_money)
        self.guess_arm = _perceptron(inputs, HEAD_WIDTH, arms)
        self.guess_outcomes = TARNet(inputs, arms, is_money, start)
        self.encode = _perceptron(inputs + arms + 1, WIDTH, 2 * LATENT_SIZE)
        self.decode_design = _perceptron(LATENT_SIZE, WIDTH, inputs)
        self.decode_arm = nn.Linear(LATENT_SIZE, arms)
        self.decode_outcomes = Heads(LATENT_SIZE, arms, start)
        self.one_hot = nn.Buffer(torch.eye(arms))

    def forward(self, design: Tensor) -> Tensor:
        probabilities = self.guess_arm(design).softmax(1)
        guesses = self.expected(self.guess_outcomes(design))
        margins = []
        for arm, one_hot in enumerate(self.one_hot):
            cause, _ = self._cause(design, one_hot.expand_as(probabilities), guesses[:, arm])
            margins.append(probabilities[:, arm, None] * self.decode_outcomes(cause))
        return torch.stack(margins).sum(0)

    def loss(self, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
        mean, log_variance = self._cause(design, self.one_hot[arms], outcomes)
        cause = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        from_prior = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        total: Tensor = (
            from_prior
            + ((self.decode_design(cause) - design) ** 2).sum(1).mean() * 2  # A deviation of 0.5.
            + functional.cross_entropy(self.decode_arm(cause), arms)
            + self.misfit(self.decode_outcomes(cause), arms, outcomes)
            + functional.cross_entropy(self.guess_arm(design), arms)
            + self.guess_outcomes.loss(design, arms, outcomes)
        )
        return total

    def _cause(self, design: Tensor, one_hot: Tensor, outcomes: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encode(torch.cat([design, one_hot, outcomes[:, None]], 1))
        return encoded[:, :LATENT_SIZE], encoded[:, LATENT_SIZE:].clamp(-8, 4)


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), nn.Linear(hidden, outputs))


def _of_own(by_arm: Tensor, arms: Tensor) -> Tensor:
    return by_arm.gather(1, arms[:, None]).squeeze(1)
