import numpy as np
import pytest

from shunlu.errors import InvalidInput

torch = pytest.importorskip("torch")

from shunlu.learning.deep.layers import pyramid  # noqa: E402
from shunlu.learning.deep.training import Schedule, fit_network, predict  # noqa: E402

X = np.linspace(-1, 1, 257, dtype=np.float32)[:, None]  # One more than a batch.


def squared_error(network, inputs, targets):
    return (network(inputs) - targets).square().mean()


def test_training_stops_early_and_keeps_the_best_weights():
    def line():
        layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(layer.weight)
        return layer

    # On its way from 0 to the training slope of 3, it passes the validation slope of 1.
    schedule = Schedule(learning_rate=0.01, max_epochs=10**9)
    fitted = fit_network(line, squared_error, [X, 3 * X], [X, X], schedule)
    assert fitted.network.weight.item() == pytest.approx(1, abs=0.06)


def test_the_seed_determines_the_result_and_leaves_other_randomness_alone():
    def scores(seed):
        fitted = fit_network(
            lambda: torch.nn.Sequential(pyramid(1, [8], 0.5), torch.nn.Linear(8, 1)),
            squared_error,
            [X, X],
            [X, X],
            Schedule(max_epochs=1),
            seed,
        )
        return predict(fitted.network, [X]).tolist()

    state = torch.get_rng_state()
    assert scores(0) == scores(0) != scores(1)
    assert torch.equal(state, torch.get_rng_state())


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(InvalidInput, match="not finite"):
        fit_network(
            lambda: torch.nn.Linear(1, 1), squared_error, [X, X * np.nan], [X, X], Schedule()
        )
