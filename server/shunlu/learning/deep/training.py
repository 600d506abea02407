"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shunlu.errors import InvalidInput

Network = TypeVar("Network", bound=nn.Module)
Arrays = Sequence[NDArray[Any]]  # With the same number of rows.
Loss = Callable[..., Tensor]  # From the network and a batch of each array, to the batch's mean.

INFERENCE_BATCH_ROWS = 4_096


@dataclass(frozen=True)
class Schedule:
    learning_rate: float = 2e-3
    weight_decay: float = 0.1
    batch_rows: int = 256
    max_epochs: int = 50
    # Embeddings can overfit within an epoch. Counting checks by the epoch keeps time linear.
    checks_per_epoch: int = 4
    min_steps_per_check: int = 10
    patience_checks: int = 8


@dataclass(frozen=True)
class FittedNetwork(Generic[Network]):
    network: Network  # In evaluation mode, with the weights that did best on the validation rows.
    epochs: float
    validation_loss: float


def fit_network(
    build: Callable[[], Network],
    loss: Loss,
    train: Arrays,
    validation: Arrays,
    schedule: Schedule,
    seed: int = 0,
) -> FittedNetwork[Network]:
    """Trains with AdamW, and early stopping on the validation loss. The seed fixes the result."""
    rows = len(train[0])
    if rows < 2 or not len(validation[0]):
        raise InvalidInput(
            "NO_EXAMPLES", "A network needs two training rows and one validation row."
        )
    steps_per_epoch = max(1, rows // schedule.batch_rows)
    steps_per_check = max(
        schedule.min_steps_per_check, steps_per_epoch // schedule.checks_per_epoch
    )
    with _repeatable(seed):
        network = build()
        optimiser = torch.optim.AdamW(
            network.parameters(),
            schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        batches = _shuffled_batches(train, steps_per_epoch, seed)
        best_loss, best_check, best_state = math.inf, 0, None
        for check in range(1, schedule.max_epochs * schedule.checks_per_epoch + 1):
            network.train()
            for _ in range(steps_per_check):
                optimiser.zero_grad()
                torch.autograd.backward(loss(network, *next(batches)))
                optimiser.step()
            validation_loss = _mean_loss(network.eval(), loss, validation)
            if validation_loss < best_loss:
                best_loss, best_check = validation_loss, check
                best_state = copy.deepcopy(network.state_dict())
            elif check - best_check >= schedule.patience_checks:
                break
    if best_state is None:
        raise InvalidInput("DIVERGED", "The network's loss is not finite. Are its targets?")
    network.load_state_dict(best_state)
    return FittedNetwork(network, best_check * steps_per_check / steps_per_epoch, best_loss)


def predict(network: nn.Module, inputs: Arrays) -> NDArray[Any]:
    with torch.no_grad(), _repeatable(0):
        return np.concatenate([network(*batch).numpy() for batch in _inference_batches(inputs)])


def _mean_loss(network: nn.Module, loss: Loss, arrays: Arrays) -> float:
    with torch.no_grad():
        total = sum(
            float(loss(network, *batch)) * len(batch[0]) for batch in _inference_batches(arrays)
        )
    return total / len(arrays[0])


def _inference_batches(arrays: Arrays) -> Iterator[list[Tensor]]:
    for start in range(0, len(arrays[0]), INFERENCE_BATCH_ROWS):
        yield [torch.tensor(array[start : start + INFERENCE_BATCH_ROWS]) for array in arrays]


def _shuffled_batches(arrays: Arrays, per_epoch: int, seed: int) -> Iterator[list[Tensor]]:
    """Yields batches of even size, since batch norm cannot use a last batch of one row."""
    random = np.random.default_rng(seed)
    while True:
        for rows in np.array_split(random.permutation(len(arrays[0])), per_epoch):
            yield [torch.from_numpy(array[rows]) for array in arrays]


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread is as fast on such batches, and adds in the same order on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
