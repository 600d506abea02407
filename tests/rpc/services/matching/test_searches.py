import grpc
import pytest

from shunlu.v1 import events_pb2
from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import APPLIED, at, order, trip, wait_until


def batch(backend, *requests):
    if requests and isinstance(requests[0], pb.MatchTripsRequest):
        return backend.matching.BatchMatchTrips(
            pb.BatchMatchTripsRequest(requests=requests)
        ).results
    return backend.matching.BatchMatchOrders(pb.BatchMatchOrdersRequest(requests=requests)).results


def without_id(response):
    assert response.request_id
    response.ClearField("request_id")
    return response


def test_a_batch_gives_each_driver_the_lone_answer(backend):
    backend.put(order("f", "d"), order("b", "d"), order("d", "b"))
    stored = backend.stored(trip())
    requests = [
        pb.MatchOrdersRequest(trip=trip(), explain=True),
        pb.MatchOrdersRequest(trip=trip("e", "a"), with_items=True, with_routes=True),
        pb.MatchOrdersRequest(trip_id=stored.trip_id, limit=1, sort_by="SORT_BY_APPROACH"),
        pb.MatchOrdersRequest(trip=trip(seats=0)),
    ] * 10
    results = batch(backend, *requests)
    assert len({result.response.request_id for result in results}) == 40
    assert [len(result.response.matches) for result in results[:4]] == [2, 1, 1, 0]
    assert [without_id(result.response) for result in results] == [
        without_id(backend.matching.MatchOrders(request)) for request in requests
    ]


def test_a_batch_gives_each_rider_the_lone_answer(backend):
    backend.put(trip(), trip("b", "e"))
    stored = backend.stored(order())
    requests = (
        pb.MatchTripsRequest(order_id=stored.order_id),
        pb.MatchTripsRequest(order=order("d", "a")),
    )
    results = batch(backend, *requests)
    assert [result.response.feasible_count for result in results] == [2, 0]
    assert [without_id(result.response) for result in results] == [
        without_id(backend.matching.MatchTrips(request)) for request in requests
    ]


def test_a_bad_request_fails_alone_and_is_counted(backend):
    def refused():
        return backend.metric(
            "shunlu_rejections_total", method="BatchMatchOrders", reason="OFF_ROAD"
        )

    backend.put(order())
    before, lost = refused(), trip()
    lost.origin.lat += 1
    results = batch(
        backend,
        pb.MatchOrdersRequest(trip=lost),
        pb.MatchOrdersRequest(trip=trip()),
        pb.MatchOrdersRequest(trip_id="nobody"),
        pb.MatchOrdersRequest(trip=trip(), limit=1001),
    )
    assert [result.reason for result in results] == ["OFF_ROAD", "", "NOT_FOUND", "TOO_LARGE"]
    assert [result.HasField("response") for result in results] == [False, True, False, False]
    assert results[0].message.startswith("trip.origin: ")
    wait_until(lambda: refused() == before + 1)


def test_a_batch_has_from_none_to_a_thousand_requests(backend):
    request = pb.MatchOrdersRequest(trip=trip())
    assert [len(batch(backend, *[request] * count)) for count in (0, 1000)] == [0, 1000]
    with pytest.raises(grpc.RpcError, match="requests: ") as raised:
        batch(backend, *[request] * 1001)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_reply_ends_before_a_client_would_refuse_it(backend):
    backend.put(*(order() for _ in range(100)))
    request = pb.BatchMatchOrdersRequest(requests=[{"trip": trip(), "limit": 100}] * 1000)
    call = backend.channel.unary_unary("/shunlu.v1.MatchingService/BatchMatchOrders")
    reply = call(request.SerializeToString())
    results = pb.BatchMatchOrdersResponse.FromString(reply).results
    answered = sum(result.HasField("response") for result in results)
    assert [result.reason for result in results] == [""] * answered + ["REPLY_FULL"] * (
        1000 - answered
    )
    assert 4e6 < len(reply) < 4 << 20


def test_an_event_joins_a_response_of_a_batch(backend):
    rider = backend.stored(order())
    (result,) = batch(backend, pb.MatchOrdersRequest(trip=trip()))
    shown = (
        events_pb2.Event(
            kind="KIND_SHOWN", request_id=result.response.request_id, item_id=id, time=at(-4 * 3600)
        )
        for id in (rider.order_id, "another")
    )
    listed, other = backend.record(*shown)
    assert (listed.outcome, other.reason) == (APPLIED, "NOT_LISTED")


def test_calls_at_once_each_get_their_own_answer(backend):
    backend.put(*(order(seats=seats) for seats in (1, 2, 3)))
    calls = [
        backend.matching.MatchOrders.future(pb.MatchOrdersRequest(trip=trip(seats=seats)))
        for seats in (1, 2, 101, 3) * 15
    ]
    answers = [(call.exception() and call.code()) or call.result().feasible_count for call in calls]
    assert answers == [1, 2, grpc.StatusCode.INVALID_ARGUMENT, 3] * 15
