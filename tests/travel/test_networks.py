"""Each network learns, from made-up rows, the one thing that it is there for."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from shunlu.travel.calendar import SLICE_MARKS  # noqa: E402
from shunlu.travel.recall import CONTEXT  # noqa: E402
from shunlu.travel.training.periodic import PeriodicInterest  # noqa: E402
from shunlu.travel.training.towers import WIDTH, TwoTowers, UserTower, sampled_loss  # noqa: E402
from shunlu_kernels.travel_history import LATEST_WIDTH, SLICE_WIDTH, SLICES  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def fit(network, loss, steps):
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    network.eval()


def test_sampling_does_not_punish_popular_items():
    # Ten items of 2,000 get half of the actions. They are in every batch and the others in few, so
    # without the correction the towers would give them about an eighth.
    shares = torch.cat([torch.full((10,), 0.05), torch.full((1990,), 0.5 / 1990)])
    codes = np.column_stack([np.zeros(2000, np.int64), 1 + (np.arange(2000) < 10)])
    towers = TwoTowers(2, codes)
    nothing = torch.zeros(64, 1, dtype=torch.long)
    context, marks = torch.zeros(64, len(CONTEXT)), torch.zeros(64, 1, LATEST_WIDTH)

    def loss():
        targets = torch.multinomial(shares, 64, replacement=True)
        return sampled_loss(shares, towers, (context, nothing, nothing, marks, targets))

    fit(towers, loss, 80)
    taste = towers.user(context, towers.words(nothing), towers.words(nothing), marks)[0]
    chances = (towers.items(torch.arange(2000)) @ taste).softmax(0)
    assert chances[:10].sum().item() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("uses_state", "share_right"), [(True, 1.0), (False, 0.5)])
def test_the_state_decides_which_past_action_counts(uses_state, share_right):
    # Someone at home goes back to the latest item, and someone away to the one before.
    tower = UserTower()

    def logits_and_labels(rows):
        is_away, context = torch.randint(2, (rows,)), torch.zeros(rows, len(CONTEXT))
        context[:, CONTEXT.index("whereabouts_away")] = is_away
        context[:, CONTEXT.index("whereabouts_home")] = 1 - is_away
        latest, marks = 0.2 * torch.randn(rows, 2, WIDTH), torch.zeros(rows, 2, LATEST_WIDTH)
        marks[:, :, 1] = torch.tensor([1, 0.5])
        taste = tower(
            context if uses_state else torch.zeros_like(context),
            torch.zeros(rows, 1, WIDTH),
            latest,
            marks,
        )
        return (latest @ taste[..., None])[..., 0], is_away

    fit(tower, lambda: torch.nn.functional.cross_entropy(*logits_and_labels(128)), 120)
    logits, labels = logits_and_labels(1000)
    assert (logits.argmax(1) == labels).float().mean().item() == pytest.approx(share_right, abs=0.1)


def test_periodic_interest_tells_last_weeks_item_from_those_of_other_days():
    # Each of the 16 slices has an item of its own. The one of this weekday last week comes again.
    network, count = PeriodicInterest(4, 1), 2 * SLICES

    def scores(lists):
        rows, vectors = torch.arange(count).repeat(lists, 1), torch.randn(lists, count, 4)
        marks, days = (
            torch.ones(lists, count, 1, SLICE_WIDTH),
            torch.zeros(lists, count, SLICE_MARKS),
        )
        return network(rows, vectors, rows[..., None], vectors[:, :, None], marks, days)[..., 0]

    fit(network, lambda: -scores(8).log_softmax(1)[:, SLICES + 1].mean(), 80)
    assert (scores(100).argmax(1) == SLICES + 1).float().mean() > 0.9
