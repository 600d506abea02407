import math

import msgspec
import pandas as pd
import pytest

from shunlu.api.safety import train_responsibility
from shunlu.geo import Place
from shunlu.models.folder import open_model
from shunlu.safety.conversation import Conversation, Party, message, phone_call
from shunlu.safety.disputes.evidence import Evidence, compressed_until, facts_of, with_trace
from shunlu.safety.disputes.responsibility import DisputeModel, decide, judge
from shunlu.safety.disputes.rules import Verdict
from shunlu.safety.settings import DisputeSettings
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.records import Trace, WatchState
from tests.safety.samples import dispute_model

DRIVER, RIDER = Party
SETTINGS = DisputeSettings()
METRES_A_DEGREE = 111_319.5  # Along the equator.


def east(metres):
    return Place(0, 30 + metres / METRES_A_DEGREE)


def track(*steps):
    """Each step is (seconds after the agreed time, metres east of the pickup)."""
    return [Point(time_s, 0, east(metres).lng) for time_s, metres in steps]


def case(by, end_s, driver=(), rider=(), said=(), accepted_s=-1800):
    chat = Conversation(tuple(message(party, end_s - 1, text) for party, text in said))
    return Evidence(
        end_s, by, accepted_s, 0, east(0), east(4000), track(*driver), track(*rider), chat
    )


def test_arrival_and_wait_are_found_between_the_points():
    # At 10 m/s from 1,000 m, it is within 150 m after 85 s, and leaves that circle at 415 s.
    facts = facts_of(case(DRIVER, 500, [(0, 1000), (100, 0), (400, 0), (500, -1000)]), 150)
    wanted = {"late_s": 85, "wait_s": 330, "closest_m": 0, "final_m": 1000, "progress_m": -1000}
    assert {name: facts[f"driver_{name}"] for name in wanted} == pytest.approx(wanted, abs=0.1)
    assert math.isnan(facts["rider_wait_s"])


def test_repeats_disorder_jumps_and_later_points_change_nothing():
    steps = [(-60, 0), (100, 0), (200, 0), (400, 0)]
    dirty = [*steps[::-1], *steps, (150, 90_000), (401, 3000)]
    clean, found = (facts_of(case(DRIVER, 400, each), 150) for each in (steps, dirty))
    assert found == pytest.approx(clean, nan_ok=True)
    assert found["driver_wait_s"] == 400


def test_a_compressed_wait_reaches_the_end():
    evidence = case(DRIVER, 400, [(-60, 0), (900, 0)])
    whole = msgspec.structs.replace(
        evidence, driver_points=compressed_until(evidence.driver_points, 400)
    )
    assert facts_of(whole, 150)["driver_wait_s"] == 400


WAITED = [(-60, 0), (400, 0)]
PARKED, COMING = [(-400, 3000), (0, 3000)], [(-400, 3000), (0, 300)]
FLED = [(-100, 200), (50, 10), (250, 400), (400, 700)]
CASES = [
    (case(DRIVER, 400, WAITED), "rider", ["RIDER_NO_SHOW"]),
    (case(DRIVER, 400, WAITED, [(390, 20)]), "needs_review", ["BOTH_AT_PICKUP"]),
    (case(RIDER, 400, WAITED, said=[(DRIVER, "please cancel")]), "rider", ["RIDER_NO_SHOW"]),
    # An early arrival does not count towards the wait.
    (case(DRIVER, 200, [(-900, 0), (200, 0)]), "driver", ["DRIVER_CANCELLED"]),
    (case(RIDER, 700, [(0, 5000), (690, 2000)]), "driver", ["DRIVER_LATE"]),
    (case(RIDER, 700, [(-900, 0), (0, 5000), (690, 2000)]), "driver", ["DRIVER_LATE"]),
    (
        case(RIDER, 700, [(690, 2000)], said=[(DRIVER, "前面堵车")]),
        "needs_review",
        ["DRIVER_LATE", "HELD_UP", "CONFLICTING_EVIDENCE"],
    ),
    # The driver's phone fell silent, so no one knows whether the car came.
    (case(RIDER, 700, [(0, 2000)]), "needs_review", ["TOO_LITTLE_EVIDENCE"]),
    (case(DRIVER, 700), "needs_review", ["TOO_LITTLE_EVIDENCE"]),
    (
        case(RIDER, 0, said=[(DRIVER, "你那边取消吧")]),
        "needs_review",
        ["DRIVER_ASKED_TO_CANCEL", "NO_INDEPENDENT_EVIDENCE"],
    ),
    (
        case(RIDER, 0, PARKED, said=[(DRIVER, "你那边取消吧")]),
        "driver",
        ["DRIVER_ASKED_TO_CANCEL", "DRIVER_STAYED_AWAY"],
    ),
    # Twenty minutes before the pickup, a parked car confirms nothing.
    (
        case(RIDER, -1200, [(-1600, 3000), (-1200, 3000)], said=[(DRIVER, "来不了了")]),
        "needs_review",
        ["DRIVER_COULD_NOT_COME", "NO_INDEPENDENT_EVIDENCE"],
    ),
    (
        case(RIDER, 0, COMING, [(0, 900)], [(DRIVER, "please cancel")]),
        "needs_review",
        ["DRIVER_ASKED_TO_CANCEL", "RIDER_CANCELLED", "CONFLICTING_EVIDENCE"],
    ),
    (
        case(RIDER, 0, COMING, [(0, 900)], [(RIDER, "I can't make it"), (DRIVER, "please cancel")]),
        "rider",
        ["RIDER_COULD_NOT_COME", "RIDER_CANCELLED"],
    ),
    # The rider came to the car, and ran.
    (case(RIDER, 400, WAITED, FLED), "needs_review", ["BOTH_AT_PICKUP"]),
    (case(RIDER, 250, [(-60, 0), (250, 0)], FLED), "needs_review", ["BOTH_AT_PICKUP"]),
    (case(RIDER, 0, [(-400, 3000), (0, 300)], [(0, 900)]), "rider", ["RIDER_CANCELLED"]),
    (
        case(RIDER, 0, [(-400, 3000), (0, 3000)], [(0, 900)]),
        "needs_review",
        ["TOO_LITTLE_EVIDENCE"],
    ),
    (case(RIDER, -1750), "neither", ["WITHIN_GRACE"]),
    (case(DRIVER, -4000, accepted_s=-9000), "neither", ["AMPLE_NOTICE"]),
    (
        case(DRIVER, -1750, said=[(DRIVER, "cash only")]),
        "needs_review",
        ["DRIVER_ASKED_FOR_PAYMENT", "WITHIN_GRACE", "CONFLICTING_EVIDENCE"],
    ),
    (
        case(None, 600, [(0, 0), (600, 4000)], said=[(DRIVER, "cash only")]),
        "needs_review",
        ["DRIVER_ASKED_FOR_PAYMENT", "NO_INDEPENDENT_EVIDENCE"],
    ),
    (
        case(None, 600, [(0, 0), (600, 2000)], said=[(DRIVER, "cash only")]),
        "driver",
        ["DRIVER_ASKED_FOR_PAYMENT", "DRIVER_ENDED_AWAY"],
    ),
    (case(None, 600, [(0, 0), (600, 2000)]), "driver", ["DRIVER_ENDED_AWAY"]),
    (case(None, 1800, [(0, 0), (1200, 8000), (1800, 4000)]), "driver", ["DRIVER_LONG_WAY"]),
    (case(None, 600, [(0, 0), (600, 4000)]), "needs_review", ["TOO_LITTLE_EVIDENCE"]),
    (case(DRIVER, 400, WAITED, said=[(RIDER, "救命")]), "needs_review", ["DISTRESS"]),
]


@pytest.mark.parametrize(("evidence", "verdict", "codes"), CASES)
def test_rules(evidence, verdict, codes):
    found = judge(evidence, None, SETTINGS)
    assert (found.verdict, [reason.code for reason in found.reasons]) == (verdict, codes)


@pytest.mark.parametrize(
    ("probabilities", "verdict"),
    [((0.9, 0.05), "driver"), ((0.9, 0.5), "needs_review"), ((0.3, 0.01), "needs_review")],
)
def test_a_model_decides_only_when_one_answer_is_likely_and_the_others_are_not(
    probabilities, verdict
):
    outcomes = zip(("driver_responsible", "rider_responsible"), probabilities, strict=True)
    assert decide({name: math.log(p / (1 - p)) for name, p in outcomes}, 0.8)[0] == verdict


@pytest.fixture(scope="module")
def model():
    return dispute_model()


def test_the_model_explains_its_likeliest_answer(model):
    found = judge(case(DRIVER, 700, [(-60, 0), (700, 10)], [(700, 600)]), model, SETTINGS)
    assert max(found.probabilities, key=found.probabilities.get) is Verdict.RIDER
    assert sum(found.probabilities.values()) == pytest.approx(1)
    assert sum(r.contribution for r in found.contributions) == pytest.approx(
        found.raw_score, abs=1e-5
    )
    assert found.reasons[-1].code == "RIDER_NO_SHOW"


def test_distress_and_unseen_kinds_stay_with_the_rules(model):
    assert judge(CASES[-1][0], model, SETTINGS).reasons[0].code == "DISTRESS"
    ride = judge(case(None, 600, [(0, 0), (600, 2000)]), model, SETTINGS)
    assert (ride.verdict, ride.source) == ("driver", "rules")
    assert ride.fallback.endswith("has seen too few rides.")


def test_distress_counts_after_the_end_in_a_call_and_in_the_trace(model):
    no_show = case(RIDER, 400, WAITED)
    after = Conversation(messages=(message(RIDER, 520, "救命"),))
    called = Conversation(calls=(phone_call(RIDER, 520, 9, "救命"),))
    cases = [msgspec.structs.replace(no_show, conversation=each) for each in (after, called)]
    for kind in (AlertKind.DISTRESS, AlertKind.LOST_SIGNAL):
        alert = Alert("a", "t", kind, 380, 380, None, None, ())
        cases.append(with_trace(no_show, Trace(WatchState.ENDED, 0, (), b"", (alert,), None), ""))
    for judged_by in (None, model):
        codes = [judge(each, judged_by, SETTINGS).reasons[-1].code for each in cases]
        assert codes == ["DISTRESS", "DISTRESS", "DISTRESS", "RIDER_NO_SHOW"]


def test_a_model_that_has_learnt_a_phrase_cannot_blame_by_it_alone(tmp_path):
    # Riders cancel every trip. The driver is responsible exactly when he asked for cash.
    ids, ends_s = range(400), [1_800_000_000 + 600 * id for id in range(400)]
    blamed, texts = ["driver", "rider"] * 200, ["cash only", "hello"] * 200
    cases = {"trip_id": ids, "end_time": ends_s, "cancelled_by": "rider", "responsible": blamed}
    chat = {"trip_id": ids, "time": ends_s, "sender": "driver", "text": texts}
    trained = train_responsibility(
        pd.DataFrame(cases), chat=pd.DataFrame(chat), out=tmp_path / "model", quiet=True
    )
    model = DisputeModel(open_model(tmp_path / "model", "responsibility"))

    alone = judge(case(RIDER, 0, said=[(DRIVER, "cash only")]), model, SETTINGS)
    assert alone.probabilities[Verdict.DRIVER] > 0.9
    assert (alone.verdict, alone.reasons[0].code) == ("needs_review", "NO_INDEPENDENT_EVIDENCE")
    late = case(RIDER, 700, [(0, 5000), (690, 2000)], said=[(DRIVER, "cash only")])
    assert judge(late, model, SETTINGS).verdict == "driver"
    fled = judge(case(RIDER, 400, WAITED, FLED, [(DRIVER, "hello")]), model, SETTINGS)
    assert fled.probabilities[Verdict.RIDER] > 0.9
    assert [reason.code for reason in fled.reasons] == ["BOTH_AT_PICKUP"]
    # The report counts what would be served: with no positions, nothing is decided.
    assert trained.artifact.manifest.metrics["model"]["decided"]["value"] == 0
