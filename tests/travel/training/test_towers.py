import numpy as np
import pytest

torch = pytest.importorskip("torch")

from shunlu.travel.recall import CONTEXT  # noqa: E402
from shunlu.travel.training.log import ActionLog  # noqa: E402
from shunlu.travel.training.towers import WIDTH, TwoTowers, UserTower, fit_towers, sampled_loss  # noqa: E402
from shunlu_kernels.travel_history import LATEST_FEATURES  # noqa: E402
from tests.travel.fixtures import CATALOGUE, ITEMS, did, model  # noqa: E402
from tests.travel.training.gradient_descent import fit  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_sampling_does_not_punish_popular_items():
    # Ten items of 2,000 get half of the actions. They are in every batch and the others in few, so
    # without the correction the towers would give them about an eighth.
    shares = torch.cat([torch.full((10,), 0.05), torch.full((1990,), 0.5 / 1990)])
    codes = np.column_stack([np.zeros(2000, np.int64), 1 + (np.arange(2000) < 10)])
    towers = TwoTowers(2, codes)
    nothing = torch.zeros(64, 1, dtype=torch.long)
    context, action_features = torch.zeros(64, len(CONTEXT)), torch.zeros(64, 1, LATEST_FEATURES)

    def loss():
        targets = torch.multinomial(shares, 64, replacement=True)
        return sampled_loss(shares, towers, (context, nothing, nothing, action_features, targets))

    fit(towers, loss, 80)
    user_embedding = towers.user(
        context, towers.tokens(nothing), towers.tokens(nothing), action_features
    )[0]
    probabilities = (towers.items(torch.arange(2000)) @ user_embedding).softmax(0)
    assert probabilities[:10].sum().item() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("sees_state", "share_right"), [(True, 1.0), (False, 0.5)])
def test_the_state_decides_which_past_action_counts(sees_state, share_right):
    # Someone at home goes back to the latest item, and someone away to the one before.
    tower = UserTower()

    def logits_and_labels(rows):
        is_away, context = torch.randint(2, (rows,)), torch.zeros(rows, len(CONTEXT))
        context[:, CONTEXT.index("whereabouts_away")] = is_away
        context[:, CONTEXT.index("whereabouts_home")] = 1 - is_away
        latest, action_features = (
            0.2 * torch.randn(rows, 2, WIDTH),
            torch.zeros(rows, 2, LATEST_FEATURES),
        )
        action_features[:, :, 1] = torch.tensor([1, 0.5])
        user_embedding = tower(
            context if sees_state else torch.zeros_like(context),
            torch.zeros(rows, 1, WIDTH),
            latest,
            action_features,
        )
        return (latest @ user_embedding[..., None])[..., 0], is_away

    fit(tower, lambda: torch.nn.functional.cross_entropy(*logits_and_labels(128)), 120)
    logits, labels = logits_and_labels(1000)
    assert (logits.argmax(1) == labels).float().mean().item() == pytest.approx(share_right, abs=0.1)


def test_a_log_far_above_the_limit_on_examples_is_sampled_from_its_start(monkeypatch):
    # The last 100 of these 400 actions hold no click on the hostel, and all follow the split.
    monkeypatch.setattr("shunlu.travel.training.towers.MAX_EXAMPLES", 100)
    entries = [(f"u{n}", did("click", ITEMS[n // 100].id, 400 - n)) for n in range(400)]
    log = ActionLog(entries, CATALOGUE, {}, [])
    early, _ = fit_towers(log, model().recall, log.split_s(0.65), seed=0)
    assert "id=hostel" in early.vocabulary.tokens
