import pytest

from benchmarks.incentives.coupon_budget import World, play
from shunlu.incentives.coupons.dictionary import Offer
from shunlu.incentives.coupons.liability import Granted, Projection, still_to_come
from tests.incentives.coupons.processes import campaign


def test_young_grants_will_redeem_as_the_older_ones_did():
    # Grants worth 80 have had a minute, and redeemed 160 at it. So the other 20 will redeem 40.
    # Only 5 have had an hour, which counts as 10: the other 95 will redeem 3 for each 10.
    exposed = {60: 80, 3600: 5}
    assert still_to_come({0: 7, 60: 160, 3600: 3}, 100, exposed.get) == 40 + 28.5


def test_the_forecast_has_a_margin_and_never_passes_the_face_values():
    def grants(budget):
        projection = Projection(Granted(), 0, 0, deviations=1.28)
        return sum(projection.grant(Offer("", 10, 0.5), budget) for _ in range(200))

    # 100 coupons cost 500 ± 50, and 1.28 deviations add 64. One alone can cost no more than 10.
    assert [grants(budget) for budget in (564, 563, 10, 9)] == [100, 99, 1, 0]


@pytest.mark.parametrize("batch", [1, 100])
def test_a_plan_to_the_expected_spend_is_served_whole_until_it_is_spent(start, batch):
    users = [str(n) for n in range(100)]
    # In 16 bits, 0.3 is a little more.
    process = start(campaign("a", dict.fromkeys(users, "five"), budget=150, redemption=0.3))
    answers = [x for at in range(0, 100, batch) for x in process.ask(*users[at : at + batch])]
    assert answers == ["five"] * 100
    process.live = (campaign("b", dict.fromkeys(users, "five"), budget=150, redemption=0.3),)
    for user in users:
        if process.ask(user) == ["five"]:
            process.redeem((f"order {user}", 5, user, "b"))
    assert process.totals() == [(30, 150)]


@pytest.mark.parametrize(
    ("world", "served", "spend"),
    [
        (World(), (0.98, 1), (0.8, 1.03)),
        (World(2), (0.45, 0.62), (0.96, 1.02)),
        (World(1, None, 2), (0.48, 0.54), (0.8, 1.05)),
    ],
    ids=["as forecast", "twice as often", "never reported"],
)
def test_a_simulated_week_ends_near_its_budget(world, served, spend):
    week = play(world, users=3000, seed=1000)
    assert served[0] <= week.served_share <= served[1]
    assert spend[0] <= week.spend_share <= spend[1]
