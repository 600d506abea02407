from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from shunlu.errors import Exhausted, Unavailable
from shunlu.incentives.coupons.redemptions import Counted
from shunlu.store.copying import copy_store
from shunlu.store.sqlite import SqliteStore
from tests.incentives.coupons.processes import DAY_S, Process, campaign

on_both_stores = pytest.mark.parametrize("start", ["sqlite", "redis"], indirect=True)
NEW, REPEATED, UNGRANTED = Counted(True), Counted(False), Counted(True, lacks_grant=True)
FIVES = dict.fromkeys("abcd", "five")


def test_the_newest_campaign_that_chose_or_held_out_a_user_decides(start):
    older = campaign(
        "old", dict.fromkeys(["both", "passed", "held", "only_old"], "two") | {"x": ""}
    )
    newer = campaign("new", {"both": "five", "passed": "", "held": "held"}, number=2)
    answers = start(newer, older).coupons.answer(["both", "passed", "held", "only_old"], 0).by_user
    assert [each.dictionary for each in answers] == [newer, older, newer, older]
    found = start(newer, older).ask("both", "passed", "held", "only_old", "x", "stranger")
    assert found == ["five", "two", "NOT_CHOSEN", "two", "NOT_CHOSEN", "UNKNOWN_USER"]


def test_a_campaign_outside_its_dates_hides_no_other(start):
    later = campaign("later", {"a": "five", "b": "five", "c": "held"}, starts_s=10, ends_s=20)
    process = start(later, campaign("always", {"a": "two", "c": "two"}))
    assert process.ask("a", "b", "c", "x", now_s=9) == ["two", "NOT_STARTED", "two", "UNKNOWN_USER"]
    assert process.ask("a", "b", now_s=10) == ["five", "five"]
    assert process.ask("a", "b", now_s=20) == ["two", "EXPIRED"]


def test_a_grant_outlives_a_newer_campaign(start):
    process = start(older := campaign("old", {"both": "two", "held": "two"}))
    process.ask("both", "held")
    process.live = campaign("new", {"both": "five", "held": "held"}, number=2), older
    both, held = process.coupons.answer(["both", "held"], 0).by_user
    assert (both.coupon, both.earlier, held.coupon) == ("five", [("two", older)], "two")


@on_both_stores
def test_a_grant_is_kept_after_the_stop_a_restart_and_a_replan_and_counts_once(start):
    first = campaign("spring", FIVES, budget=10)
    process = start(first)
    assert process.ask("a", "a", "b", "c") == ["five", "five", "five", "BUDGET_STOP"]
    assert start(first).ask("d", "b") == ["BUDGET_STOP", "five"]
    replan = campaign("spring", {"a": "two", "c": "two", "d": "five"}, number=2, budget=13)
    assert start(replan).ask("a", "b", "c", "d") == ["five", "five", "two", "BUDGET_STOP"]
    assert process.totals() == [(3, 0)]


@pytest.mark.parametrize(("name", "starts_s"), [("", 0), ("spring", 100)])
def test_no_name_or_a_name_whose_campaign_is_over_starts_afresh(start, name, starts_s):
    assert start(campaign(name, FIVES, budget=5, ends_s=100)).ask("a") == ["five"]
    process = start(campaign(name, {"a": "two"}, number=2, budget=5, starts_s=starts_s))
    assert process.ask("a", now_s=100) == ["two"]


def test_next_weeks_plan_starts_afresh_though_it_comes_early_and_a_roll_back_returns(start):
    first, now_s = campaign("weekly", FIVES, budget=10), 7 * DAY_S - 600
    (process := start(first)).ask("a", "b")
    dates = {"starts_s": now_s, "ends_s": now_s + 7 * DAY_S}
    process.live = (campaign("weekly", {"a": "two"}, number=2, budget=10, **dates),)
    process.coupons.maintain(now_s)
    assert (process.ask("a", now_s=now_s), process.totals(now_s)) == (["two"], [(1, 0)])
    assert start(first).ask("a", "c", now_s=now_s) == ["five", "BUDGET_STOP"]


def test_a_replan_for_the_last_hour_keeps_the_grants(start):
    start(campaign("spring", FIVES, budget=5)).ask("a")
    now_s = 7 * DAY_S - 3600
    process = start(campaign("spring", FIVES, number=2, budget=5, starts_s=now_s))
    assert process.ask("b", "a", now_s=now_s) == ["BUDGET_STOP", "five"]


def test_a_replan_that_was_ended_early_comes_back_with_its_grants(start):
    (process := start(campaign("spring", FIVES, budget=5))).ask("a")
    for number, days in ((2, 10), (3, 4), (2, 10)):
        dates = {"starts_s": 3 * DAY_S, "ends_s": days * DAY_S}
        process.live = (campaign("spring", FIVES, number=number, budget=5, **dates),)
        process.coupons.maintain(4 * DAY_S)
    assert process.ask("b", "a", now_s=5 * DAY_S) == ["BUDGET_STOP", "five"]


def test_an_extended_campaign_keeps_its_grants_and_one_that_is_over_is_freed(start):
    plan = {str(n): "two" for n in range(300)}
    start(campaign("spring", plan, budget=400)).ask(*plan)
    longer = campaign("spring", plan, number=2, budget=400, ends_s=60 * DAY_S)
    (process := start(longer)).coupons.maintain(0)
    assert start(longer, now_s=59 * DAY_S).ask("200", "199", now_s=59 * DAY_S) == [
        "BUDGET_STOP",
        "two",
    ]
    process.coupons.maintain(75 * DAY_S)
    assert process.totals() == start(longer, now_s=75 * DAY_S).totals() == [(0, 0)]


def test_only_first_grants_use_the_store(start):
    process = start(campaign("spring", {"a": "five", "b": "five", "c": ""}, budget=5))
    process.ask("a")
    process.store.close()
    answers = process.coupons.answer(["a", "b", "c", "x"], 0, before_writing=pytest.fail)
    assert (answers.by_user[0].coupon, answers.fallback) == ("five", "")


@pytest.mark.parametrize("error", [Exhausted("DISK_FULL", ""), Unavailable("STORE_LOST", "")])
def test_without_a_write_only_a_campaign_with_no_budget_gives_more(start, error):
    process = start(campaign("limited", FIVES, budget=99), campaign("free", {"x": "two"}))
    process.ask("a")

    def fail():
        raise error

    process.before_next_commit(fail)
    (old, new, free), _, fallback = process.coupons.answer(["a", "b", "x"], 0)
    assert (old.coupon, new.coupon.name, fallback) == ("five", "NOT_RECORDED", error.reason)
    assert (free.coupon, free.is_provisional) == ("two", True)
    assert (process.ask("b"), process.totals()) == (["five"], [(2, 0), (0, 0)])


@on_both_stores
@pytest.mark.parametrize("is_open", [False, True])
def test_the_loser_of_a_race_sees_the_winners_grants(start, is_open):
    loser = start(campaign("spring", FIVES, budget=12))
    winner = start(campaign("spring", {"a": "two", "d": "five"}, number=2, budget=12))
    if is_open:
        winner.ask("d")
    loser.before_next_commit(lambda: winner.ask("a", "d"))
    assert loser.ask("a", "b", "c") == ["two", "five", "BUDGET_STOP"]
    assert winner.totals() == [(3, 0)]


@on_both_stores
def test_processes_that_race_keep_one_budget_and_agree(start):
    users = [str(n) for n in range(600)]
    plan = campaign("spring", dict.fromkeys(users, "five"), budget=5 * 400)
    processes = [start(plan) for _ in range(3)]

    def granted(thread):
        order = np.random.default_rng(thread).permutation(users)
        batches = np.array_split(order, 60 if thread else 2)
        answers = [x for each in batches for x in processes[thread % 3].ask(*each.tolist())]
        return {user for user, answer in zip(order, answers, strict=True) if answer == "five"}

    with ThreadPoolExecutor(6) as pool:
        ever = set().union(*pool.map(granted, range(6)))
    assert len(ever) == 400
    assert start(plan).ask(*users) == ["five" if x in ever else "BUDGET_STOP" for x in users]


@on_both_stores
def test_a_redemption_counts_once_against_the_campaign_that_granted_it(start):
    live = campaign("new", {"a": "five"}, number=2), campaign("old", {"a": "two", "b": "two"})
    start(live[1]).ask("a", "b")
    (process := start(*live)).ask("a", now_s=1)
    cases = [
        (("latest grant", 5, "a"), NEW),
        (("latest grant", 5, "a"), REPEATED),
        (("latest grant", 4, "a"), "ALREADY_REDEEMED"),
        (("latest grant", 5, "a", "old"), "ALREADY_REDEEMED"),
        (("by coupon", 2, "a", "", "two"), NEW),
        (("by campaign", 0.1, "", "old"), NEW),
        (("stranger", 0.2, "x", "old"), UNGRANTED),
        (("no payer", 1, "x"), "NOT_GRANTED"),
        (("no campaign", 1, "a", "other"), "UNKNOWN_CAMPAIGN"),
    ]
    assert process.redeem(*(sent for sent, _ in cases)) == [result for _, result in cases]
    other = start(*live)
    other.before_next_commit(lambda: process.redeem(("race", 1, "b")))
    assert other.redeem(("race", 1, "b"), ("by coupon", 2, "a")) == [REPEATED, REPEATED]
    assert other.totals() == [(1, 5), (2, 3.3)]


def test_a_copied_store_has_the_grants_and_no_store_has_an_id(tmp_path):
    users = [f"user-{n}" for n in range(200)]
    plan = campaign("spring", dict.fromkeys(users, "two"), budget=2 * 199, ends_s=4e9)
    with closing(SqliteStore(tmp_path / "old")) as store:
        process = Process(store, plan)
        answers = [*process.ask(*users[:190]), *process.ask(*users[190:])]
        process.redeem(("order", 2, users[0]))
        assert not any(b"user-" in x.id.encode() + x.payload for x in store.changes(0, 99))
    copy_store(tmp_path / "old", tmp_path / "new")
    with closing(SqliteStore(tmp_path / "new")) as store:
        process = Process(store, plan)
        assert (process.ask(*users[::-1]), process.totals()) == (answers[::-1], [(199, 2)])
