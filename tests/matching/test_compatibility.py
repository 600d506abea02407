"""Blocked ids, tags and `rides_alone` decide who may share a car."""

import pytest

from shunlu.matching.items import Person
from tests.matching.long_road import carrying, engine, order, trip, verdict

ANA, BO = Person("ana"), Person("bo")
WOMEN_ONLY = Person("ana", offered_tags=("woman",), required_tags=("woman",))
WOMAN = Person("bo", offered_tags=("woman", "pets"))


def messages(checked):
    return [(obstacle.reason, obstacle.message) for obstacle in checked.obstacles]


@pytest.mark.parametrize(
    ("driver", "rider", "expected"),
    [
        (Person(), Person(), []),
        (WOMEN_ONLY, WOMAN, []),
        (ANA, ANA, [("SAME_PERSON", "The rider of order new and the driver are one person.")]),
        (
            Person("ana", blocked_ids=("芳", "zoe", "émile", "bo", "Al")),
            BO,
            [("BLOCKED", "The driver has blocked the rider of order new.")],
        ),
        (
            Person("émile"),
            Person(blocked_ids=("芳", "émile", "zoe")),
            [("BLOCKED", "The rider of order new has blocked the driver.")],
        ),
        (
            WOMEN_ONLY,
            BO,
            [
                (
                    "MISSING_TAG",
                    "The driver requires 'woman', which the rider of order new does not offer.",
                )
            ],
        ),
        (
            BO,
            WOMEN_ONLY,
            [
                (
                    "MISSING_TAG",
                    "The rider of order new requires 'woman', which the driver does not offer.",
                )
            ],
        ),
    ],
)
def test_between_driver_and_rider(driver, rider, expected):
    assert messages(verdict(trip(driver=driver), order(12, 20, rider=rider))) == expected


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        ({"rider": ANA}, {"rider": ANA}, "SAME_PERSON"),
        ({"rider": Person(blocked_ids=("bo",))}, {"rider": BO}, "BLOCKED"),
        ({"rider": WOMEN_ONLY}, {"rider": BO}, "MISSING_TAG"),
        ({"rides_alone": True}, {}, "WILL_NOT_SHARE"),
    ],
)
def test_co_riders_bind_each_other_only_while_on_board_together(one, other, reason):
    # With no budget, the stops can only go in the order of the road.
    driver = trip(max_detour_s=0, driver=Person("dana", offered_tags=("woman",)))
    for booked, new in ((one, other), (other, one)):
        pooled = carrying(driver, "Aa", order(14, 20, "a", **booked))
        for together_km in ((12, 16), (15, 18), (18, 22), (12, 22)):
            assert verdict(pooled, order(*together_km, **new)).reasons == [reason]
        for apart_km in ((11, 13), (20, 25)):
            assert verdict(pooled, order(*apart_km, **new)).match


def test_car_tags_bind_the_driver_alone():
    suitcase = order(15, 18, required_car_tags=("luggage",))
    estate = trip(max_detour_s=0, driver=Person(offered_tags=("luggage",)))
    assert verdict(carrying(estate, "Aa", order(14, 20, "a")), suitcase).match
    assert verdict(trip(), suitcase).reasons == ["MISSING_TAG"]


def test_a_clash_among_booked_riders_is_reported_and_bars_nobody_else():
    riders = order(12, 20, "a", rides_alone=True), order(14, 18, "b")
    clashing = carrying(trip(), "ABba", *riders)
    assert messages(engine().plan_trip(clashing)) == [
        (
            "WILL_NOT_SHARE",
            "The rider of order a rides alone, but shares the car with the rider of order b.",
        )
    ]
    assert verdict(clashing, order(22, 25)).match
