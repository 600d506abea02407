import numpy as np

from shunlu.simulator.funnel import simulate_funnel


def test_the_simulated_actions_happen_at_their_true_probabilities():
    shop = simulate_funnel(200_000)
    for action, probabilities in zip(
        ("click", "reviews", "cart", "buy"), shop.true_chances.T, strict=True
    ):
        for half in (
            probabilities > np.median(probabilities),
            probabilities <= np.median(probabilities),
        ):
            expected = probabilities[half].sum()
            assert abs(shop.columns[action][half].sum() - expected) < 4 * expected**0.5
