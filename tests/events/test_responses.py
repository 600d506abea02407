"""How long a response is cached, and what becomes of an event that comes later."""

from uuid import UUID

from msgspec.structs import replace

from shunlu.events.event import Kind
from shunlu.roads.shared_copy import SharedCopy
from tests.events.serving import event, opened_app, search
from tests.high_street import TOWN
from tests.matching.books import DAY_S, NOW_S, order, put

IDS = [str(UUID(int=n)) for n in range(20)]


def answer(app, times_s):
    """Adds responses of 20 matches whose ids are UUIDs, and returns their request ids."""
    put(app.book, *map(order, IDS))
    usual = search(app, IDS[0], times_s[0])[1].response("")
    requests = [str(UUID(int=n)) for n in range(len(times_s))]
    for request, time_s in zip(requests, times_s, strict=True):
        query = replace(usual.query, time_s=time_s)
        app.recorder.responses.add(replace(usual, request_id=request, query=query))
    return requests


def is_joined(app, request, kind=Kind.SHOWN, now_s=NOW_S):
    (recorded,) = app.recorder.record([event(kind, request, IDS[0], now_s)], now_s)
    return bool(recorded.topic)


def test_an_event_counts_for_30_minutes_at_the_stated_rate(tmp_path):
    # A tenth of the default memory, at a tenth of 110 searches a second: still above 16 MiB.
    with opened_app(tmp_path, logs={"remember_mb": 25.6}) as app:
        requests = answer(app, [NOW_S - 1810 + n / 11 for n in range(11 * 1810)])
        assert not is_joined(app, requests[0])
        assert is_joined(app, requests[11 * 11])


def test_a_quiet_server_caches_for_longer(tmp_path):
    with opened_app(tmp_path) as app:
        old, _ = answer(app, [NOW_S - DAY_S, NOW_S])
        assert is_joined(app, old)


def test_events_of_every_kind_are_counted_beyond_the_rate(tmp_path):
    with opened_app(tmp_path, logs={"remember_mb": 0.01}) as app:
        first, *_, last = answer(app, [NOW_S] * 20)
        assert is_joined(app, last)
        assert not is_joined(app, first)
        assert not is_joined(app, first, Kind.ACCEPTED)
        app.maintain(NOW_S)
        assert app.recorder.unjoined.count == 2


def test_of_several_workers_one_counts_an_event_that_none_can_join(tmp_path):
    SharedCopy(tmp_path).renew(TOWN.folder)
    with opened_app(tmp_path, workers=2) as one, opened_app(tmp_path, workers=2) as other:
        (request,) = answer(one, [NOW_S])
        assert not is_joined(other, request)
        assert not is_joined(other, "of-a-killed-worker")
        for after_s in (1, 2, 60):
            for app in (one, other):
                app.catch_up(NOW_S + after_s)
                app.maintain(NOW_S + after_s)
        assert [app.recorder.unjoined.count for app in (one, other)] == [0, 1]
