import pytest

from shunlu.matching.items import Order, Person
from shunlu.safety.conversation import Party
from shunlu.safety.risk.booking import History
from shunlu.safety.risk.user_profiles import UserHistory
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Removal
from tests.events.serving import opened_app, search
from tests.matching.books import DAY_S, NOW_S, order, put, trip

BAD, GOOD = History(20, complaints=6), History(20)


def record(app, role, user_id, history, time_s=NOW_S):
    app.assessor.user_profiles.record([UserHistory(user_id, role, history, time_s)], NOW_S)
    app.keep_apart(NOW_S)


def demoted(ranking):
    words = ranking.layout.columns(ranking.rows, ranking.features, {})["demotions"]
    return [id for id, each in zip(ranking.ids, words, strict=True) if "risky_pair" in each]


@pytest.fixture
def app(tmp_path):
    """The fussy rider's order is the better match."""
    with opened_app(tmp_path) as opened:
        put(opened.book, order("long", rider=Person("fussy")), order("short", "b", "c"))
        record(opened, Party.DRIVER, "poor", BAD)
        record(opened, Party.RIDER, "fussy", BAD)
        yield opened


def test_only_the_pair_is_listed_lower(app):
    usual, changed = search(app, "good")[1], search(app, "poor")[1]
    assert (usual.ids, demoted(usual)) == (["long", "short"], [])
    assert (changed.ids, demoted(changed)) == (["short", "long"], ["long"])
    assert changed.rows["score"][1] == pytest.approx(0.3 * usual.rows["score"][0])


def test_the_rider_sees_the_poor_driver_lower_too(app):
    put(app.book, trip("a", driver=Person("poor")), trip("b", driver=Person("fussy")))
    asked = order("", rider=Person("fussy"))
    assert demoted(app.book.matcher.match_trips(asked, 9, NOW_S, Stopwatch())) == ["a"]


def test_it_follows_orders_at_once(app):
    app.book.remove([Removal(Order.KIND, "long")], NOW_S)
    put(app.book, order("long", version=1), order("short", "b", "c", rider=Person("fussy")))
    assert demoted(search(app, "poor")[1]) == ["short"]


def test_a_stale_history_changes_nothing_and_a_clean_one_ends_it(app):
    record(app, Party.RIDER, "fussy", GOOD, NOW_S - 1)
    assert demoted(search(app, "poor")[1]) == ["long"]
    record(app, Party.RIDER, "fussy", GOOD, NOW_S + 1)
    assert search(app, "poor")[1].layout.demotion_names == ("alike", "overexposed")


def test_histories_outlive_a_restart_and_then_expire(app, tmp_path):
    app.close()
    with opened_app(tmp_path) as again:
        assert demoted(search(again, "poor")[1]) == ["long"]
        again.keep_apart(NOW_S + 181 * DAY_S)
        assert again.assessor.history(Party.DRIVER, "poor") == History()
        assert again.assessor.user_profiles.count(Party.DRIVER) == 0
