"""Replays in the high street, where an edge is 1 km and takes 100 s. A window lasts 15 minutes."""

import json
from html import unescape

import pytest

from tests.cli.market_tables import ORDERS, TRIPS, row, run_on_tables
from tests.high_street import TOWN


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(*flags, **tables):
        ran = run_on_tables("replay", "--out", "out", "--walk-m", 0, *flags, **tables)
        assert not ran.error
        return ran.out, json.loads((tmp_path / "out/report.json").read_text())["policies"]

    return replay


def at(clock):
    return f"2013-03-01 {clock}"


def served(policies):
    return {name: each["served"] for name, each in policies.items()}


def test_the_figures_of_one_ride(replay):
    printed, policies = replay(
        orders=[row("o", "f", "d", time=at("08:00:10"))], trips=[row("t", "a", "e")]
    )
    # Booked at once, the car drives three edges and turns. The batch comes 50 s later.
    for name, wait_s in (("in_turn", 303.75), ("batch_60s", 353.75)):
        figures = {k: v["value"] if isinstance(v, dict) else v for k, v in policies[name].items()}
        assert figures["mean_wait_s"] == pytest.approx(wait_s, abs=0.5)
        assert figures["mean_extra_ride_s"] == pytest.approx(0, abs=0.5)
        assert figures["mean_detour_s"] == pytest.approx(207.5, abs=1)
        # The rider's two kilometres cost the driver two.
        assert figures["saved_km"] == pytest.approx(0, abs=0.02)
    assert policies["batch_60s"]["wait_change_s"]["value"] == pytest.approx(50, abs=0.1)
    assert "too little to compare" in printed


def test_a_batch_wins_only_if_it_sees_both_orders(replay, tmp_path):
    printed, policies = replay(
        *("--batch-s", 20, "--batch-s", 60),
        orders=[
            row(f"{id}-{hour}", "b", "d", tags, time=at(f"{hour:02}:00:{second}"))
            for hour in range(16)
            for id, tags, second in (("any", "", 10), ("picky", "pets", 30))
        ],
        trips=[
            row(f"{id}-{hour}", "a", "e", 1, tags, 60, time=at(f"{hour:02}:00"))
            for hour in range(16)
            for id, tags in (("pets", "pets"), ("plain", ""))
        ],
        headers=(f"{ORDERS},required_car_tags", f"{TRIPS},seats,offered_tags,max_detour_s"),
    )
    assert served(policies) == {"in_turn": 16, "batch_20s": 16, "batch_60s": 32}
    verdict = "A batch every 60 s, at the door, serves 32 of 32 orders: +100.0%"
    assert verdict in printed
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.index(verdict) < page.index("<table>")
    assert 'type="range"' in unescape(page)


@pytest.mark.parametrize(
    ("posted", "wait_s"), [("08:15:10", 190), ("08:16:30", 110), ("08:19:30", None)]
)
def test_a_car_under_way_takes_a_rider_who_is_still_ahead(replay, posted, wait_s):
    """The driver leaves alone at 08:15, and passes c at 08:18:20."""
    _, policies = replay(
        orders=[row("o", "c", "e", time=at(posted))],
        trips=[row("t", "a", "e", 60)],
        headers=(ORDERS, f"{TRIPS},max_detour_s"),
    )
    assert set(served(policies).values()) == {1 if wait_s else 0}
    if wait_s:
        assert policies["in_turn"]["mean_wait_s"]["value"] == pytest.approx(wait_s, abs=1)
        assert policies["in_turn"]["saved_km"]["value"] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(("posted", "count"), [("2003-03-01 07:00", 1), (at("08:16"), 0)])
def test_nothing_is_known_before_it_is_posted(replay, posted, count):
    printed, policies = replay(
        orders=[row("o", "b", "d", posted)],
        trips=[row("t", "a", "e")],
        headers=(f"{ORDERS},posted_time", TRIPS),
    )
    assert served(policies) == {"in_turn": count, "batch_60s": count}
    assert ("after their windows had passed: 1." in printed) == (not count)
    assert ("No policy serves any order." in printed) == (not count)


def test_a_new_trip_takes_the_orders_that_wait_and_days_apart_cost_nothing(replay):
    orders = [row("o", "b", "d"), row("p", "b", "e"), row("q", "b", "d", time="2023-03-01 08:00")]
    trips = [row("t", "a", "e", time=at("08:05")), row("u", "a", "e", time="2023-03-01 08:00")]
    assert served(replay(orders=orders, trips=trips)[1]) == {"in_turn": 3, "batch_60s": 3}


@pytest.mark.parametrize("posted", ["08:04", "08:12"])
def test_a_car_with_no_destination_goes_on_from_its_last_drop_off(replay, posted):
    orders = [row("o", "b", "d"), row("p", "e", "c", time=at(posted))]
    _, policies = replay("--scene", "nearby", orders=orders, trips=[row("t", "a", "a")])
    assert served(policies) == {"in_turn": 2, "batch_60s": 2}


def test_only_the_policies_with_walks_serve_a_rider_who_must_walk(replay):
    order = row("o", "c", "e", 400)
    order[1] = TOWN.at("c", north_m=-300).lat
    _, policies = replay(
        orders=[order],
        trips=[row("t", "a", "e", 10)],
        headers=(f"{ORDERS},max_walk_m", f"{TRIPS},max_detour_s"),
    )
    assert served(policies) == {
        "in_turn": 0,
        "batch_60s": 0,
        "in_turn_walk": 1,
        "batch_60s_walk": 1,
    }
    assert 250 < policies["in_turn_walk"]["mean_walk_m"]["value"] <= 400
