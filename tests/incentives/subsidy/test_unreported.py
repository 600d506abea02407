from dataclasses import replace

import msgspec
import numpy as np
import pytest

from shunlu.incentives.subsidy.dictionary import Dictionary
from shunlu.models.repository import Manifest, Version
from tests.incentives.subsidy.four_hour_campaign import HOUR_S, START_S, dictionary


def quote_all_slot(process, slot=0):
    """Sixty quotes, one at the end of each minute, are each expected to cost 1."""
    for minute in range(60):
        process.quote(slot * HOUR_S + 60 * minute + 59)


def unreported(process):
    process.subsidies.catch_up(START_S)
    return process.subsidies.budget_status(START_S).unreported


def test_quotes_of_all_processes_stop_a_campaign_that_hears_of_no_redemption(start):
    one, other = start(dictionary(5)), start(dictionary(5))
    quote_all_slot(one)
    one.subsidies.maintain(START_S + HOUR_S - 1)
    assert other.answer(HOUR_S) == 5
    for _ in range(10):
        other.quote(HOUR_S)
    other.subsidies.flush(START_S + HOUR_S)
    # 100 - 60 - 11 is less than the reserve of 30.
    assert (unreported(one), start(dictionary(5)).answer(2 * HOUR_S)) == (71, "BUDGET_STOP")


def test_a_preview_costs_nothing_and_a_quote_writes_nothing(start):
    process = start(dictionary(5))
    process.subsidies.maintain(START_S)
    written = process.store.last_sequences()
    process.quote(HOUR_S, now_s=0)
    quote_all_slot(process)
    assert (unreported(process), process.store.last_sequences()) == (60, written)


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ({HOUR_S + 3599: 50, 3599: 45}, 0),
        ({HOUR_S + 1799: 25, 3599: 45}, 30),
        ({3599: 45}, 60),
        ({HOUR_S + 3599: 45}, 60),
        ({HOUR_S + 3599: 15, 3599: 15}, 0),
    ],
    ids=["fewer than forecast", "late", "stopped", "a gap", "asked four times a query"],
)
def test_reports_replace_the_expected_cost_as_far_as_they_reach(start, reports, expected):
    process = start(dictionary(5, budget=1000))
    for slot in (0, 1):
        quote_all_slot(process, slot)
    for at_s, amount in reports.items():
        process.redeem(at_s, **{str(at_s): amount})
    assert unreported(process) == pytest.approx(expected)


def test_a_backend_or_a_replan_says_what_was_really_spent(start):
    process = start(planned := dictionary(5, budget=1000))
    for slot in (0, 1):
        quote_all_slot(process, slot)
    process.redeem(0, order=2)
    terms = msgspec.structs.replace(planned.terms, logged_slots=1, logged_spend=7)
    process.promoted = replace(planned, terms=terms)
    assert unreported(process) == (7 - 2) + 60
    for until_s in (1.5 * HOUR_S, 10):
        start().subsidies.quoted.note_complete(START_S + until_s, START_S)
    assert unreported(process) == (7 - 2) + 30


def test_a_dictionary_of_the_first_format_counts_quotes_at_its_mean_cost():
    planned = dictionary(5)
    arrays = {k: v for k, v in planned.arrays().items() if k not in ("costs", "control")}
    metrics = {"expected_spend": 50.0, "expected_queries": 200.0}
    manifest = Manifest(parameters=msgspec.to_builtins(planned.terms), metrics=metrics)
    assert np.unique(Dictionary.of(Version("subsidy", 1, manifest, b"", arrays)).costs) == 0.25
