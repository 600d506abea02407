"""A car on a one-way street, shortly before the turn to a rider. 10 m take a second."""

from dataclasses import replace

import pytest

from shunlu.matching.items import Order, Stop, Trip, Window
from shunlu.matching.life_cycle import complete_stop
from shunlu.matching.progress import FixReport, report_progress
from shunlu.matching.snapping import Snapper
from shunlu.stopwatch import Stopwatch
from tests.matching.books import EIGHT_S, booking, opened_book, put
from tests.towns import draw

# Turning at b adds two edges, 60 s, and four turns. Missing it adds a lap of eight edges too.
TOWN = draw(
    """
    h--------g
    |        |
    a--b--c--d
       |  |
       p--q
    """,
    ways={"abcd": {"oneway": "yes"}, "bpqc": {"oneway": "yes"}, "dgha": {"oneway": "yes"}},
    metres_per_edge=300,
)


@pytest.mark.parametrize(
    ("before_b_m", "max_detour_s", "expected"),
    [(20, 120, ["TURN_TOO_SOON"]), (40, 120, "t"), (20, 900, "t")],
)
def test_a_booking_must_hold_if_the_car_misses_a_turn(tmp_path, before_b_m, max_detour_s, expected):
    window = Window(EIGHT_S)
    with opened_book(tmp_path, roads=TOWN.folder) as book:
        put(book, Trip("t", TOWN.at("a"), TOWN.at("d"), window, max_detour_s=max_detour_s))
        put(book, Order("o", TOWN.at("p"), TOWN.at("q"), window))
        report_progress(book, [FixReport("t", TOWN.at("b", east_m=-before_b_m), EIGHT_S)], EIGHT_S)
        assert book.matcher.match_orders("t", 9, EIGHT_S, Stopwatch())[0].ids == ["o"]
        assert booking(book, "t", "o", now_s=EIGHT_S) == expected


def test_a_stored_car_under_way_is_not_snapped_again(tmp_path, monkeypatch):
    window, snapped, snap = Window(EIGHT_S), [], Snapper.trip

    def noting(snapper, trip, *arguments):
        snapped.append(repr(trip))
        return snap(snapper, trip, *arguments)

    with opened_book(tmp_path, roads=TOWN.folder) as book:
        put(book, Trip("t", TOWN.at("a"), TOWN.at("d"), window, max_detour_s=900))
        put(book, Order("o", TOWN.at("p"), TOWN.at("q"), window))
        report_progress(book, [FixReport("t", TOWN.at("b", east_m=-20), EIGHT_S)], EIGHT_S)
        monkeypatch.setattr(Snapper, "trip", noting)
        assert booking(book, "t", "o", now_s=EIGHT_S) == "t"
        after = complete_stop(book, "t", Stop("o", True), None, None, EIGHT_S + 100)
        plan = book.matcher.plan_trip(after, EIGHT_S + 100)
        assert len(snapped) == len(set(snapped))
        assert plan == replace(book.matcher, stored_trips={}).plan_trip(after, EIGHT_S + 100)
