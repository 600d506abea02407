import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import APPLIED, REJECTED, STALE, at, order, place, trip

each_kind = pytest.mark.parametrize("make", [order, trip])


def outcomes(results):
    return [(result.outcome, result.stored_version) for result in results]


def changed(item, **fields):
    copy = type(item)()
    copy.CopyFrom(item)
    copy.MergeFrom(type(item)(**fields))
    return copy


@each_kind
def test_the_highest_version_stays_and_a_retry_is_harmless(backend, make):
    first = make(version=1, seats=1)
    second = changed(first, version=2**64 - 1, seats=2)
    results = backend.put(first, second, second, first)
    assert [result.outcome for result in results] == [APPLIED, APPLIED, APPLIED, STALE]
    assert (results[3].reason, results[3].stored_version) == ("STALE_VERSION", 2**64 - 1)
    assert backend.get(first) == second


@each_kind
@pytest.mark.parametrize("removal_version", [None, 5])
def test_a_late_retry_does_not_undo_a_removal(backend, make, removal_version):
    item = backend.stored(make(version=5, seats=1))
    assert outcomes(backend.remove(item, version=removal_version)) == [(APPLIED, 5)]
    assert outcomes(backend.put(item)) == [(STALE, 5)]
    assert backend.get(item) is None
    assert not backend.match(trip() if make is order else order()).matches

    reopened = backend.stored(changed(item, version=6))
    assert outcomes(backend.remove(item, version=5)) == [(STALE, 6)]
    assert backend.get(item) == reopened


def test_a_removal_that_overtakes_its_order_still_wins(backend):
    late = order(version=1)
    backend.remove(late, version=2)
    assert outcomes(backend.put(late)) == [(STALE, 2)]


def test_an_order_and_a_trip_may_share_an_id(backend):
    rider = backend.stored(order())
    backend.remove(backend.stored(trip(trip_id=rider.order_id)))
    assert backend.get(rider)


def test_one_unreachable_order_does_not_cost_its_batch(backend):
    batch = [order() for _ in range(1000)]
    batch[500] = order(end=(1, 11))
    results = backend.put(*batch)
    assert [result.id for result in results] == [each.order_id for each in batch]
    assert [i for i, result in enumerate(results) if result.outcome != APPLIED] == [500]
    assert backend.match(trip()).feasible_count == 999


def test_one_bad_removal_does_not_cost_its_batch(backend):
    good = backend.stored(order())
    results = backend.remove(order(order_id=""), good)
    assert [(r.outcome, r.reason) for r in results] == [(REJECTED, "MISSING_ID"), (APPLIED, "")]


def test_a_rejected_change_leaves_the_stored_order(backend):
    good = backend.stored(order(seats=1))
    (result,) = backend.put(changed(good, version=1, price_minor=-1))
    assert (result.outcome, backend.get(good)) == (REJECTED, good)


def test_every_field_is_read_back_as_it_was_sent(backend):
    wishes = {"blocked_ids": ["z", "y"], "offered_tags": ["宠物"], "required_tags": ["quiet"]}
    window = {"earliest": at(0) | {"nanos": 123_456_000}, "latest": at(600)}
    rider = order(
        order_id="订单 'one'\0;--",
        rider_id="r",
        pickup_window=window,
        seats=2,
        price_minor=2**63 - 1,
        arrive_by=at(3000),
        max_extra_ride_s=0,
        dwell_s=0,
        rides_alone=True,
        required_car_tags=["luggage"],
        version=7,
        **wishes,
    )
    rider.pickup.heading_deg = 90
    driver = trip(
        driver_id="d",
        seats=4,
        max_detour_s=0,
        scene=pb.SCENE_CROSS_CITY,
        booked=[changed(rider, picked_up_time=at(100))],
        stops=[{"order_id": rider.order_id, "kind": "KIND_DROPOFF"}],
        progress={"place": place("c"), "time": at(260), "served": [place("b")]},
        version=8,
        **wishes,
    )
    recurrence = {
        "weekdays": [1, 5],
        "local_time": "08:00",
        "time_zone": "Europe/Berlin",
        "window_s": 0,
        "except_dates": ["2099-01-02"],
        "last_date": "9999-12-31",
    }
    commute = order(pickup_window=None, recurrence=recurrence, seats=1)
    for item in (rider, driver, commute):
        assert backend.get(backend.stored(item)) == item


def test_get_names_what_is_missing(backend):
    kept, removed = backend.stored(order(seats=1)), backend.stored(order())
    backend.remove(removed)
    ids = [removed.order_id, kept.order_id, "never"]
    reply = backend.matching.GetOrders(pb.GetOrdersRequest(order_ids=ids))
    assert (list(reply.orders), list(reply.missing_ids)) == ([kept], [removed.order_id, "never"])


@pytest.mark.parametrize(
    ("kind", "make", "page_size", "sizes"),
    [("orders", order, 0, [100, 5]), ("trips", trip, 35, [35, 35, 35])],
)
def test_pages_list_everything_once_by_id(backend, kind, make, page_size, sizes):
    items = [make(version=version) for version in range(105)]
    backend.put(*reversed(items))
    pages = list(backend.pages(kind, page_size))
    assert [len(page) for page in pages] == sizes
    assert [item.version for page in pages for item in page] == list(range(105))


def test_paging_survives_removals(backend):
    orders = [order() for _ in range(4)]
    backend.put(*orders)
    pages = backend.pages("orders", 2)
    backend.remove(*next(pages))
    assert [each.order_id for each in next(pages)] == [each.order_id for each in orders[2:]]


def test_a_batch_above_4_mib_is_accepted_and_listed_in_pages_below_it(backend):
    blocked_ids = [f"{i:0128}" for i in range(1000)]
    batch = [order(blocked_ids=blocked_ids) for _ in range(40)]
    assert pb.UpsertOrdersRequest(orders=batch).ByteSize() > 4 << 20
    assert {result.outcome for result in backend.put(*batch)} == {APPLIED}
    assert sum(map(len, backend.pages("orders"))) == 40
