import pytest

from shunlu.safety.conversation import Contact, Conversation, Party
from shunlu.safety.cues import Cue
from shunlu.safety.watch.watches import PointReport, TripUpdate
from tests.safety.watch.rides import (
    START_S,
    drive,
    heard,
    place,
    stop,
    timeline,
    two_processes,
    watching,
)

POINTS = drive((0, 0), (900, 4500))


@pytest.fixture(params=[watching, two_processes])
def watches(tmp_path, request):
    with request.param(tmp_path) as watches:
        yield watches


def cries(*times_s):
    return tuple(Contact(START_S + at_s, Party.RIDER, int(Cue.DISTRESS)) for at_s in times_s)


def say(watches, now_s, *times_s, points=()):
    report = PointReport(points, conversation=Conversation(cries(*times_s)))
    news = watches.report("t", report, START_S + now_s)
    for _ in range(2):  # Each process passes on the other's alerts.
        watches.catch_up(START_S + now_s)
    return news


def test_it_is_raised_at_once_with_no_point_and_gains_its_place_later(watches):
    watches.start("t", [stop(5000)], START_S, START_S)
    (alert,) = say(watches, 60, 60).raised
    assert (timeline([alert]), alert.place) == ([("distress", 60, 60, None)], None)
    assert alert.reasons[0].sentence == "The rider asked for help in a message."
    assert heard(watches) == ["+distress"]
    news = watches.report("t", PointReport(POINTS[:20]), START_S + 100)
    assert (news.raised, news.alerts[0].id) == ([], alert.id)
    assert news.alerts[0].place.lng == pytest.approx(place(300).lng, abs=1e-6)


def test_messages_within_five_minutes_are_one_alert_in_any_order(watches):
    watches.start("t", [stop(5000)], START_S, START_S)
    for times_s in ([100], [60, 100], [359], [360]):
        news = say(watches, 400, *times_s)
    assert [alert.time_s - START_S for alert in news.alerts] == [60, 360]
    assert heard(watches) == ["+distress"] * 2


def test_it_does_not_wait_for_a_late_batch(watches):
    watches.start("t", [stop(5000)], START_S, START_S)
    news = say(watches, 900, 890, points=POINTS[:20] + POINTS[120:])
    assert [alert.kind for alert in news.raised] == ["distress"]


@pytest.mark.parametrize("at_s", [-86_400, 10**8])
def test_a_wrong_time_does_not_hide_it(watches, at_s):
    watches.start("t", [stop(5000)], START_S, START_S)
    assert len(say(watches, 0, at_s).raised) == 1


@pytest.mark.parametrize(("corrected", "source"), [(0, "rules"), (int(Cue.DISTRESS), "chat")])
def test_the_source_is_the_chat_model_if_the_word_lists_missed_it(watches, corrected, source):
    watches.start("t", [stop(5000)], START_S, START_S)
    cry = Contact(START_S, Party.RIDER, int(Cue.DISTRESS), corrected=corrected)
    (alert,) = watches.report("t", PointReport(conversation=Conversation((cry,))), START_S).raised
    assert alert.source == source


def test_a_call_counts(watches):
    watches.start("t", [stop(5000)], START_S, START_S)
    report = PointReport(conversation=Conversation(calls=cries(5)))
    (alert,) = watches.report("t", report, START_S + 5).raised
    assert alert.reasons[0].sentence == "Someone asked for help in a call."


def test_it_is_heard_between_rides_and_not_again_in_the_next(watches):
    watches.follow([TripUpdate("t", [], START_S, POINTS[:1])], START_S)
    assert timeline(say(watches, 30, 30).raised) == [("distress", 30, 30, 30)]
    watches.follow([TripUpdate("t", [stop(5000)], START_S + 60, POINTS[12:13])], START_S + 60)
    assert len(say(watches, 70, 30).alerts) == 1
    assert heard(watches) == ["+distress"]
