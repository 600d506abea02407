import os

import pytest

from tests.rpc.backend import (
    APPLIED,
    offset_s,
    order,
    place,
    polyline,
    refusal,
    route,
    serving,
    trip,
)


@pytest.fixture(scope="module")
def shared_backend(tmp_path_factory):
    flags = ["--no-map", "--http-port", 0, "--state", tmp_path_factory.mktemp("state")]
    with serving(*flags, env=os.environ | {"SHUNLU_MATCHING__MAX_ORDERS": "3"}) as backend:
        yield backend


def test_every_answer_is_marked_as_an_estimate(backend):
    driver = backend.stored(trip(route=route(duration_s=400)))
    rider, backwards = order(), order("d", "b")
    backend.put(rider, backwards)

    (match,) = backend.match(driver).matches
    # On the route, a quarter of the way along a drive of 400 s.
    assert match.order_id == rider.order_id
    assert (match.detour_s, offset_s(match.pickup_time)) == pytest.approx((0, 100), abs=1)
    answers = [
        match,
        *backend.match(rider).matches,
        backend.check(driver, rider).match,
        backend.plan(driver).plan,
        backend.book(driver, rider).plan,
    ]
    assert [answer.estimated for answer in answers] == [True] * 5
    assert backend.status().book.roads == ""
    assert backend.metric("shunlu_estimated_answers_total", method="Book") == 1


def test_a_stored_route_is_compressed_and_can_be_sent_back(backend):
    stored = backend.get(backend.stored(trip(route=route("abcde"))))
    # The points between the ends lie on the straight line.
    ends = [(round(place(name).lat, 5), round(place(name).lng, 5)) for name in "ae"]
    assert (stored.route.polyline, stored.route.precision) == (polyline(ends, 6), 6)
    assert backend.get(backend.stored(stored)) == stored


@pytest.mark.parametrize(
    ("sent", "reason", "words"),
    [
        (None, "MISSING_ROUTE", "no map"),
        (route(precision=6), "BAD_POLYLINE", "has precision 6, but trip.route.precision says 5"),
        ({"polyline": route().polyline, "precision": 6}, "BAD_POLYLINE", "has precision 5"),
        (route("eca"), "BAD_POLYLINE", "does not lead from the origin"),
        (route("a"), "BAD_POLYLINE", "two points"),
        ({"polyline": route().polyline[:-1]}, "BAD_POLYLINE", "cut short"),
        ({"polyline": "10.0,0.01;10.1,0.01"}, "BAD_POLYLINE", "not an encoded polyline"),
    ],
)
def test_a_bad_route_is_explained(backend, sent, reason, words):
    refused = refusal(backend.match, trip(route=sent))
    assert refused[:3] == ("INVALID_ARGUMENT", reason, "trip.route.polyline")
    assert words in refused.message


def test_what_needs_a_map_says_so(backend):
    calls = [(backend.route, "a", "b"), (backend.table, "a", "b"), (backend.reload,)]
    calls.append((backend.update_traffic,))
    assert {refusal(*call)[:2] for call in calls} == {("FAILED_PRECONDITION", "NO_MAP")}


def test_a_full_book_turns_away_only_new_ids(backend):
    first, *others = (order() for _ in range(4))
    results = backend.put(first, *others, first)
    assert [result.reason for result in results] == ["", "", "", "BOOK_FULL", ""]
    backend.remove(first)
    assert backend.put(others[-1])[0].outcome == APPLIED
