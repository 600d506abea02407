import math
from zoneinfo import ZoneInfo

import pytest

from shunlu.api.results import version_of
from shunlu.geo import Place
from shunlu.safety.conversation import Conversation, Party, message
from shunlu.safety.risk.assessment import assess
from shunlu.safety.risk.booking import BOOKING_FEATURES, Booking, History, booking_features
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.risk.user_profiles import risky_histories
from shunlu.safety.settings import RiskSettings
from tests.safety.samples import bookings, risk_model, trained_risk_model

SETTINGS = RiskSettings()


@pytest.fixture(scope="module")
def model():
    return risk_model()


def driver_said(text):
    return Booking(conversation=Conversation((message(Party.DRIVER, 0, text),)))


def test_features_are_in_local_time():
    # 16:00 UTC on Wednesday 31 December 2025 is midnight in Shanghai.
    booking = Booking(
        History(10, 2), None, Place(30, 120), Place(30.01, 120), 1_767_196_800 + 5400, 1_767_196_200
    )
    found = dict(
        zip(BOOKING_FEATURES, booking_features(booking, ZoneInfo("Asia/Shanghai")), strict=True)
    )
    assert (found["pickup_hour"], found["pickup_weekday"], found["booked_weekday"]) == (1.5, 3, 2)
    assert (found["lead_s"], found["driver_cancellations_rate"]) == (6000, 2 / (10 + 20))
    assert found["ride_m"] == pytest.approx(1109, abs=1)
    assert math.isnan(found["rider_trips"])


def test_with_nothing_known_the_probabilities_are_the_usual_ones():
    found = assess(Booking(), None, SETTINGS)
    probabilities = {name: risk.probability for name, risk in found.risks.items()}
    assert probabilities == pytest.approx(SETTINGS.usual.model_dump())
    assert not found.guidance


def test_both_histories_multiply_the_odds():
    booking = Booking(History(50, complaints=7), History(100, complaints=5))
    risk = assess(booking, None, SETTINGS).risks["complaint"]
    # 1 to 49, times (7 + 1) / (1 + 1), times (5 + 1) / (2 + 1), is 8 to 49.
    assert risk.probability == pytest.approx(8 / 57)
    assert [each.code for each in risk.reasons] == [
        "DRIVER_COMPLAINTS",
        "RIDER_COMPLAINTS",
        "BASE_RATE",
    ]
    assert risk.reasons[0].sentence == "7 of the driver's 50 bookings led to a complaint."


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("加我微信", [("STAY_ON_PLATFORM", "driver"), ("STAY_ON_PLATFORM", "rider")]),
        ("I'm picking up another", [("NO_UNBOOKED_PICKUPS", "driver")]),
        ("On my way", []),
    ],
)
def test_guidance_follows_the_cues(model, text, shown):
    for each in (None, model):
        assert [
            (g.code, g.audience) for g in assess(driver_said(text), each, SETTINGS).guidance
        ] == shown


def test_the_model_answers_for_its_risks_and_explains_them(model):
    booking = Booking(History(20, 9), pickup_s=1_767_200_000, attributes={"Channel": "WEB"})
    found = assess(booking, model, SETTINGS, explain=True)
    risk = found.risks["cancellation"]
    assert (risk.source, found.risks["complaint"].source) == (model.trees.name, "rules")
    assert sum(each.contribution for each in risk.reasons) == pytest.approx(
        risk.raw_score, abs=1e-5
    )
    assert "The channel is web." in [each.sentence for each in risk.reasons]
    assert not found.notes


def test_a_model_without_chat_does_not_silence_a_cue(model):
    found = assess(driver_said("please cancel"), model, SETTINGS)
    assert (found.risks["cancellation"].source, found.risks["cancellation"].is_high) == (
        "rules",
        True,
    )
    assert "has not learned" in found.notes[-1]


def test_notes_name_unusable_attributes_and_quote_none(model):
    assert model.row(Booking())[1] == ["channel was not given."]
    assert model.row(Booking(attributes={"channel": "fax", "colour": "red"}))[1] == [
        "channel is new to the model, and counts as missing.",
        "Some attributes are not among the model's columns.",
    ]


def test_who_is_marked_by_the_rules():
    # (4 + 1) / (0.8 + 1) is 2.8, and (3 + 1) / (1.6 + 1) is 1.5. Detours mark no one.
    histories = [History(10, 4), History(20, 3), History(1, 1), History(), History(9, detours=9)]
    assert risky_histories(Party.DRIVER, histories, None, SETTINGS) == {History(10, 4)}


def test_a_worse_history_never_looks_better_to_the_model(model):
    ratios = model.log_ratios(Party.DRIVER, [History(30, n) for n in range(15)])["cancellation"]
    assert ratios.tolist() == sorted(ratios.tolist())
    assert ratios[-1] > ratios[0]


def test_the_model_decides_who_is_marked_where_it_can(model):
    history = History(30, 29)
    (ratio,) = model.log_ratios(Party.DRIVER, [history])["cancellation"]
    # The rules say (29 + 1) / (2.4 + 1), which is far more.
    between = RiskSettings(apart_odds_ratio=math.exp(ratio) + 0.1)
    assert risky_histories(Party.DRIVER, [history], None, between)
    assert not risky_histories(Party.DRIVER, [history], model, between)


def test_text_for_a_number_is_noted_unquoted_and_named_as_missing():
    model = RiskModel(version_of(trained_risk_model(), "risk"))
    given = {"Channel": "web", "FARE": "a secret", "seats": "400"}
    found = assess(
        Booking(None, History(10**6), Place(30.25, 120.15), None, None, 0, attributes=given),
        model,
        SETTINGS,
    )
    assert found.notes == ["fare is not a number, and counts as missing."]
    # A long history is no fault, and training had no driver, drop-off or chat.
    assert found.faults == (("pickup_time", "fare"), ("seats",))
    assert found.risks["cancellation"].source == model.trees.name


def test_an_old_model_names_no_fault(model):
    assert assess(Booking(), model, SETTINGS).faults == ((), ())


def test_drift_shows_in_the_attribute_that_moved_and_not_in_the_clock():
    model, rows = RiskModel(version_of(trained_risk_model(), "risk")), bookings(seed=1)
    for channel, fare in zip(rows["channel"], rows["fare"] + 30, strict=True):
        given = {"channel": channel, "fare": str(fare)}
        assess(Booking(booked_s=0, attributes=given), model, SETTINGS)
    drift = model.monitor.drift()
    assert drift["channel"].stability_index < 0.02 < 1 < drift["fare"].stability_index
    assert "booked_hour" not in drift
