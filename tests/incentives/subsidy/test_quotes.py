from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from msgspec.msgpack import encode

from shunlu.errors import Unavailable
from shunlu.store.records import Record
from tests.incentives.subsidy.four_hour_campaign import (
    DAY_S,
    FAR_AWAY,
    HOME,
    HOUR_S,
    START_S,
    WORK,
    cell,
    dictionary,
)


def test_each_zero_has_its_reason(start):
    process = start()
    assert process.answer(-120) == "NO_DICTIONARY"
    process.promoted = dictionary(5)
    times_s = -1, 0, 4 * HOUR_S - 1, 4 * HOUR_S
    assert [process.answer(at_s) for at_s in times_s] == ["OUTSIDE_DATES", 5, 5, "OUTSIDE_DATES"]
    assert process.answer(0, origin=WORK, destination=HOME) == 1
    assert process.answer(0, origin=FAR_AWAY) == "OUTSIDE_AREA"
    assert process.answer(0, destination=FAR_AWAY) == "OUTSIDE_AREA"


@pytest.mark.parametrize(
    ("then", "next_slot"), [(dictionary(7, "subsidy/2"), 7), (None, "NO_DICTIONARY")]
)
def test_a_promotion_or_a_roll_back_waits_for_the_boundary_even_over_a_restart(
    start, then, next_slot
):
    process = start(dictionary(5))
    process.subsidies.maintain(START_S)
    process.promoted = then
    for each in (process, start(then, now_s=600)):
        assert [each.answer(HOUR_S - 1), each.answer(HOUR_S)] == [5, next_slot]
        assert each.answer(10, now_s=2 * HOUR_S) == 5


def test_a_slot_in_which_someone_got_nothing_stays_so(start):
    process = start()
    assert process.answer(100) == "NO_DICTIONARY"
    process.promoted = dictionary(5)
    process.subsidies.maintain(START_S + 200)
    assert [process.answer(at_s) for at_s in (100, 300, HOUR_S)] == [*["NOT_YET_IN_EFFECT"] * 2, 5]


def test_a_preview_binds_no_one(start):
    process = start(dictionary(5))
    preview = process.quote(HOUR_S, now_s=0)
    assert (preview.amount, preview.is_provisional) == (5, True)
    process.promoted = dictionary(7)
    # The caller's clock is 2 s ahead.
    firm = process.quote(HOUR_S, now_s=HOUR_S - 2)
    assert (firm.amount, firm.is_provisional) == (7, False)


@pytest.mark.parametrize(
    ("spent", "next_slot"), [(70, 5), (70.01, "BUDGET_STOP"), (500, "BUDGET_STOP")]
)
def test_a_slot_is_honoured_and_the_next_runs_only_if_its_reserve_remains(start, spent, next_slot):
    one, other = start(dictionary(5)), start(dictionary(5))
    assert one.answer(0) == 5
    one.redeem(0, order=spent)
    # Of 100, the reserve of 30 must remain.
    assert [other.answer(HOUR_S), other.answer(HOUR_S - 1)] == [next_slot, 5]
    assert one.answer(HOUR_S) == next_slot


def test_a_larger_budget_ends_a_stop_at_the_next_boundary(start):
    process = start(dictionary(5))
    process.redeem(0, order=90)
    assert process.answer(HOUR_S) == "BUDGET_STOP"
    process.promoted = dictionary(5, budget=120)
    assert [process.answer(HOUR_S + 1), process.answer(2 * HOUR_S)] == ["BUDGET_STOP", 5]


@pytest.mark.parametrize(
    ("rivals", "amount"),
    [(dictionary(7), 7), (dictionary(7, start_s=START_S + 600, length_s=1800), 7), (None, 0)],
    ids=["another version", "other slots", "no dictionary"],
)
def test_the_loser_of_a_race_for_a_slot_gives_the_winners_answer(start, rivals, amount):
    loser, winner = start(dictionary(5)), start(rivals)
    loser.before_next_write(lambda: winner.quote(1000))
    assert [each.quote(1000).amount for each in (loser, winner, start())] == [amount] * 3


def test_processes_with_different_dictionaries_agree_on_every_quote(start):
    promoted = dictionary(5), dictionary(7, start_s=START_S + 600, length_s=1800), None
    processes = [start(each) for each in promoted]
    times_s = np.arange(0, 4 * HOUR_S, 500)

    def amounts(seed):
        process, order = processes[seed % 3], np.random.default_rng(seed).permutation(times_s)
        process.subsidies.maintain(START_S + int(order[0]))
        return {at_s: process.quote(at_s).amount for at_s in order.tolist()}

    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(amounts, range(6))
    assert others == [first] * 5


def test_without_its_store_a_process_finishes_the_slot_and_guesses_no_other(start):
    process = start(dictionary(5))
    assert process.answer(0) == 5
    process.store.close()
    assert process.answer(1) == 5
    with pytest.raises(Unavailable):
        process.quote(HOUR_S)


def test_a_campaign_is_forgotten_after_100_days(start):
    one, other = start(dictionary(5)), start(dictionary(7, "subsidy/2"))
    assert one.answer(0) == 5
    one.redeem(0, order=10)
    for days, spend, amount in ((99, (10, 1), 5), (101, (0, 0), 7)):
        other.subsidies.maintain(START_S + days * DAY_S)
        assert (other.spend(days * DAY_S), other.answer(0, days * DAY_S)) == (spend, amount)
    one.subsidies.catch_up(START_S + 101 * DAY_S)
    assert one.answer(0, 101 * DAY_S) == 7


def test_records_of_the_first_format_open(start):
    def cells(*values):
        return np.array(values, "<i8").tobytes()

    table = {
        "resolution": 8,
        "amounts": [0.0, 4.0],
        "area": cells(*sorted({cell(HOME, 6), cell(WORK, 6)})),
        "origins": cells(cell(HOME)),
        "destinations": cells(cell(WORK)),
        "levels": b"\x01",
    }
    decision = {"start_s": START_S, "end_s": START_S + HOUR_S, "dictionary": "subsidy/9"}
    stored = [
        ("subsidy_latest_1", "latest", str(START_S)),
        ("subsidy_decision_1", str(START_S), decision | {"reserve": 30.0, "is_stopped": False}),
        ("subsidy_table_1", str(START_S), table),
        ("subsidy_redemption_1", "order", ["order", float(START_S), 4.0]),
        ("subsidy_minute_1", f"{START_S}/0", ["4000000", "1"]),
    ]
    start().store.write([Record(k, id, 0, encode(v), 2e9, 2e9) for k, id, v in stored], START_S)
    process = start(dictionary(5))
    assert process.redeem(0, order=1)[0].amount == 4
    assert (process.answer(0), process.answer(HOUR_S), process.spend()) == (4, 5, (4, 1))


def test_a_control_class_gets_nothing_for_its_whole_slot(start):
    planned = dictionary(5)
    control = np.arange(8) == 1
    process = start(replace(planned, levels=planned.levels * ~control, control=control))
    assert [process.answer(at_s) for at_s in (0, HOUR_S)] == ["CONTROL_GROUP", 5]
    assert start().answer(HOUR_S - 1) == "CONTROL_GROUP"
    assert process.answer(0, origin=WORK, destination=HOME) == 1
