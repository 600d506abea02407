import random

import pytest

from shunlu.geo import Place
from shunlu.travel.actions import ActionKind, Purpose
from shunlu.travel.calendar import Calendar
from shunlu.travel.interests import PriceTier, habits, interests, price_tier
from shunlu.travel.points import place_of
from shunlu.travel.state import Stage, Whereabouts
from shunlu.travel.traveller import Traveller
from shunlu.travel.trips import Phase
from tests.travel.fixtures import BEIJING, CATALOGUE, DAY, NOW, SANYA, booked, did, state, traveller

AT_HOME = [did("location", days_ago=days, place=BEIJING) for days in (30, 20, 10)]


@pytest.mark.parametrize(
    ("actions", "stage"),
    [
        ([], Stage.NEW),
        ([did("click", "inn", 6)], Stage.NEW),
        ([did("click", "inn", 8), did("click", "inn")], Stage.EXPLORING),
        ([did("buy", "inn", 1)], Stage.CUSTOMER),
        ([did("buy", "inn", 9), did("cancel", "inn", 8)], Stage.EXPLORING),
        ([did("buy", "inn", days) for days in (1, 2, 3)], Stage.LOYAL),
        ([did("buy", "inn", days) for days in (181, 182, 183)], Stage.DORMANT),
    ],
)
def test_the_stage(actions, stage):
    assert state(*actions).stage is stage


def test_home_is_where_most_days_were_spent_and_not_most_locations():
    one_busy_day = [did("location", days_ago=hours / 24, place=SANYA) for hours in (0, 3, 6, 9, 11)]
    found = state(*AT_HOME, *one_busy_day)
    assert (place_of(found.home), found.whereabouts) == (BEIJING, Whereabouts.AWAY)


def test_a_long_booked_trip_does_not_move_home():
    there = [did("location", days_ago=days, place=SANYA) for days in range(7)]
    assert place_of(state(*AT_HOME, booked("palace", -7, 14), *there).home) == BEIJING


def test_home_can_lie_across_the_180th_meridian():
    sides = [
        did("location", days_ago=d, place=Place(-17, lng)) for d, lng in enumerate((180, -179.9))
    ]
    assert place_of(state(*sides).home).lng == pytest.approx(-179.95)


@pytest.mark.parametrize(
    ("more", "whereabouts"),
    [
        ([], Whereabouts.UNKNOWN),
        ([did("location", days_ago=1, place=BEIJING)], Whereabouts.HOME),
        ([did("visit", "dive", 1)], Whereabouts.AWAY),
        ([did("click", "dive", 1)], Whereabouts.UNKNOWN),
        ([booked("palace", -1, 3), did("location", days_ago=2, place=BEIJING)], Whereabouts.AWAY),
        ([booked("palace", -1, 3), did("location", place=BEIJING)], Whereabouts.HOME),
    ],
)
def test_at_home_or_away(more, whereabouts):
    assert state(*AT_HOME, *more).whereabouts is whereabouts


@pytest.mark.parametrize(
    ("in_days", "phase"),
    [
        (31, Phase.NONE),
        (30, Phase.BEFORE),
        (-1, Phase.DURING),
        (-3, Phase.AFTER),
        (-10, Phase.NONE),
    ],
)
def test_before_during_and_after_two_nights(in_days, phase):
    assert state(booked("palace", in_days, 2)).phase is phase


def test_bookings_whose_dates_touch_are_one_trip_and_a_cancellation_leaves_it():
    actions = [booked("palace", 5, 3), booked("dive", 6, 4), booked("ice", 10, 1)]
    trips = [(t.destination, (t.end_s - NOW) / DAY, t.item_ids) for t in state(*actions).trips]
    assert trips == [("sanya", 10, ("palace", "dive")), ("harbin", 11, ("ice",))]
    assert state(*actions, did("cancel", "dive")).trip.item_ids == ("palace",)


def test_a_trip_on_working_days_is_business_unless_it_is_said_not_to_be():
    # Thursday to Friday, then Thursday to Saturday.
    assert state(booked("inn", 1, 1)).purpose is Purpose.BUSINESS
    assert state(booked("inn", 1, 2)).purpose is Purpose.LEISURE
    assert state(booked("inn", 1, 1, purpose=Purpose.LEISURE)).purpose is Purpose.LEISURE
    friday_off = Calendar(holidays=frozenset({int(NOW // DAY) + 2}))
    assert state(booked("inn", 1, 1), calendar=friday_off).purpose is Purpose.LEISURE


def test_interests_halve_in_thirty_days():
    found = state(
        did("cart", "dive", 60), did("click", "inn"), did("search", "", 30, destination="oslo")
    )
    # A cart is worth 3, and has halved twice.
    assert interests(found, CATALOGUE) == [
        [("hotel", 1), ("tour", 0.75)],
        [("beijing", 1), ("sanya", 0.75), ("oslo", 0.5)],
        [("beach", 0.75)],
    ]


def test_the_price_tier_is_within_the_category():
    # The hotels' ranks are 1/6, 3/6 and 5/6. The only tour with a price is in the middle.
    tiers = [price_tier(state(did("buy", id))) for id in ("hostel", "palace", "dive", "ice")]
    assert tiers == [PriceTier.BUDGET, PriceTier.PREMIUM, PriceTier.MIDDLE, PriceTier.UNKNOWN]


def test_habits_are_steady_and_alive():
    weekly = [did("visit", "inn", days) for days in (23, 16, 9, 2)]
    erratic = [did("visit", "hostel", days) for days in (50, 20, 18, 8)]
    lapsed = [did("visit", "ice", days) for days in (70, 63, 56)]
    yearly = [
        booked(id, -d, 3, d + 9) for id, d in (("palace", 1000), ("dive", 635), ("regatta", 270))
    ]
    found = state(*weekly, *erratic, *lapsed, *yearly)
    assert habits(found) == [
        ("inn", "", 7 * DAY, NOW + 5 * DAY, 4),
        ("", "sanya", 365 * DAY, NOW + 95 * DAY, 3),
    ]
    assert found.repurchase_rate == pytest.approx(1 - 6 / 14)


def test_order_and_repeats_change_nothing_even_when_the_groups_overflow():
    rng = random.Random(0)
    actions = [
        did(kind, "" if kind == "location" else f"i{rng.randrange(9)}", rng.random() * 60,
            place=SANYA, traits=() if n % 7 else (f"t{n}",))
        for n, kind in enumerate(["click", "view", "location", "location"] * 500)
    ]  # fmt: skip
    once = traveller(*sorted(actions, key=lambda action: action.time_s))
    shuffled = traveller(*rng.sample(actions * 2, 2 * len(actions)))
    assert (shuffled.actions, shuffled.profile) == (once.actions, once.profile)
    assert len(once.actions) == 400 + 100 + 240
    assert (
        shuffled.action_array().tobytes()
        == Traveller(actions=once.actions).action_array().tobytes()
    )


def test_a_flood_of_clicks_pushes_out_no_booking():
    found = state(booked("palace", 3, 2), *(did("click", "inn", n / 1000) for n in range(1000)))
    assert found.phase is Phase.BEFORE
    assert sum(action.kind is ActionKind.CLICK for action in found.traveller.actions) == 400
