import pytest

torch = pytest.importorskip("torch")

from shunlu.travel.calendar import DAY_FEATURES  # noqa: E402
from shunlu.travel.training.periodic import PeriodicInterest  # noqa: E402
from shunlu_kernels.travel_history import SLICE_FEATURES, SLICES  # noqa: E402
from tests.travel.training.gradient_descent import fit  # noqa: E402


def test_periodic_interest_tells_last_weeks_item_from_those_of_other_days():
    # Each of the 16 slices has an item of its own. The one of this weekday last week comes again.
    torch.manual_seed(0)
    network, count = PeriodicInterest(4, 1), 2 * SLICES

    def scores(lists):
        rows, vectors = torch.arange(count).repeat(lists, 1), torch.randn(lists, count, 4)
        action_features, days = (
            torch.ones(lists, count, 1, SLICE_FEATURES),
            torch.zeros(lists, count, DAY_FEATURES),
        )
        return network(rows, vectors, rows[..., None], vectors[:, :, None], action_features, days)[
            ..., 0
        ]

    fit(network, lambda: -scores(8).log_softmax(1)[:, SLICES + 1].mean(), 80)
    assert (scores(100).argmax(1) == SLICES + 1).float().mean() > 0.9
