import numpy as np
import pytest

from shunlu.events.event import Event, Kind
from shunlu.matching.ranking.ranker import Demotion
from tests.matching.books import NOW_S
from tests.matching.ranking.high_street_searches import matcher_of, order_from, ranked, words

# With no detour, the rule gives 0.8 + 0.2 × the share of 4 km on board.
LONG, SHORT = order_from("long", 1000), order_from("short", 2000)


def scores(ranking):
    return list(zip(ranking.ids, np.round(ranking.rows["score"].tolist(), 3), strict=True))


def test_ties_go_by_id_whatever_the_order_of_posting():
    orders = [order_from(f"{i:03}", 1000) for i in np.random.default_rng(0).permutation(300)]
    assert ranked(matcher_of(orders, alike_keep=1), 3).ids == ["000", "001", "002"]


@pytest.mark.parametrize(
    ("other", "is_alike"),
    [
        (order_from("other", 1080), True),
        (order_from("other", 1120), False),
        (order_from("other", 1080, late_s=500), False),
        (order_from("other", 1080, "c"), False),
    ],
)
def test_alike_means_close_in_both_ends_and_in_time(other, is_alike):
    demotions = words(ranked(matcher_of([LONG, other])), "demotions")
    assert demotions == {"long": set(), "other": {"alike"} if is_alike else set()}


def test_a_near_duplicate_drops_but_stays_listed():
    matcher = matcher_of([LONG, SHORT, order_from("twin", 1000)])
    assert scores(ranked(matcher)) == [("long", 0.9), ("short", 0.85), ("twin", 0.63)]
    assert ranked(matcher, 2).ids == ["long", "short"]


@pytest.mark.parametrize(
    ("viewers", "listed"),
    [("aab", [("long", 0.9), ("short", 0.85)]), ("abc", [("short", 0.85), ("long", 0.63)])],
)
def test_an_order_that_many_drivers_saw_drops(viewers, listed):
    matcher = matcher_of([LONG, SHORT], overexposed_viewers=3)
    events = [Event(Kind.SHOWN, NOW_S, "long", "order", "request", user) for user in viewers]
    matcher.rankers.real_time.apply(events, arrived_s=NOW_S, sequence=1)
    assert scores(ranked(matcher)) == listed


@pytest.mark.parametrize("overexposed_keep", [0.7, 1])
def test_another_domain_can_hand_in_a_demotion(overexposed_keep):
    risky = Demotion("risky", 0.5, lambda query, shortlist, _: np.array(shortlist.ids()) == "long")
    ranking = ranked(matcher_of([LONG, SHORT], None, [risky], overexposed_keep=overexposed_keep))
    assert scores(ranking) == [("short", 0.85), ("long", 0.45)]
    assert words(ranking, "demotions") == {"short": set(), "long": {"risky"}}
