from math import log

import pytest

from shunlu.learning.funnel import MATCHING, SHOPPING

torch = pytest.importorskip("torch")

from shunlu.learning.deep.funnel import FunnelHead, step_losses, step_probabilities  # noqa: E402

CASES = {
    # p(buy) = 0.5 · 0.2.
    "ESMM": (SHOPPING.keeping({"click", "buy"}), [0.5, 0.2], [0.5, 0.1]),
    # p(buy | click) = 0.4 · 0.6 + 0.6 · 0.1 = 0.3.
    "ESM²": (
        SHOPPING.keeping({"click", "deciding", "buy"}),
        [0.5, 0.4, 0.6, 0.1],
        [0.5, 0.2, 0.15],
    ),
    # d = 0.4 · 0.5 + 0.6 · 0.25 = 0.35, and p(buy | click) = 0.35 · 0.6 + 0.65 · 0.1 = 0.275.
    "HM³": (SHOPPING, [0.5, 0.4, 0.5, 0.25, 0.6, 0.1], [0.5, 0.2, 0.175, 0.1375]),
    "matching": (MATCHING, [0.5, 0.4, 0.9], [0.5, 0.2, 0.18]),
}


@pytest.mark.parametrize(("funnel", "edges", "probabilities"), CASES.values(), ids=CASES)
def test_probabilities_and_losses_follow_the_formulas(funnel, edges, probabilities):
    logits = torch.tensor([edges]).logit()
    assert step_probabilities(funnel, logits)[0].tolist() == pytest.approx(probabilities)
    yes = torch.ones(1, len(probabilities))
    assert step_losses(funnel, logits, yes)[0].tolist() == pytest.approx(
        [-log(p) for p in probabilities]
    )
    losses = step_losses(funnel, logits, 1 - yes)[0].tolist()
    assert losses == pytest.approx([-log(1 - p) for p in probabilities], abs=1e-6)


@pytest.mark.parametrize(("logit", "label"), [(200.0, 0), (-200.0, 1)])
def test_a_sure_and_wrong_model_still_learns(logit, label):
    logits = torch.full((1, 2), logit, requires_grad=True)
    loss = step_losses(SHOPPING.keeping({"click", "buy"}), logits, torch.full((1, 2), label))[0, 1]
    loss.backward()
    # A yes costs 200 at each edge. A no has two ways to happen, each with probability e^−200.
    assert loss.item() == pytest.approx(400 if label else 200 - log(2))
    assert logits.grad[0].tolist() == pytest.approx([-1, -1] if label else [0.5, 0.5], abs=1e-4)


def test_the_head_starts_near_the_rates_and_adds_up_the_steps_losses():
    funnel, edges, probabilities = CASES["HM³"]
    torch.manual_seed(0)
    head, shared = FunnelHead(funnel, 8, edges), torch.zeros(2, 8)
    assert head(shared)[0].tolist() == pytest.approx(probabilities, abs=0.02)
    expected = -sum(map(log, head(shared)[0].tolist()))
    assert head.loss(shared, torch.ones(2, 4, dtype=torch.bool)).item() == pytest.approx(expected)
