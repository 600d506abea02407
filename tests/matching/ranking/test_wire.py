import pytest

from shunlu._native import encode_matches
from shunlu.v1 import matching_pb2 as pb
from tests.matching.ranking.street import matcher_of, order_from, ranked

FLOATS = {"score": -0.5, "detour_s": 0, "detour_m": -12.25, "shared_fraction": 1, "approach_s": 7}
INDEXES = {"pickup_index": 0, "dropoff_index": 200}
TIMES_US = {
    "departure_time": 0,
    "pickup_time": 1_799_049_600_250_001,
    "dropoff_time": 2**51,
    "arrival_time": 1,
}


@pytest.mark.parametrize("lists_orders", [True, False])
@pytest.mark.parametrize("overlap", [None, 0, 0.75])
def test_native_bytes_are_the_message_that_protobuf_builds(lists_orders, overlap):
    rows = ranked(matcher_of([order_from("a", 1000), order_from("b", 2000)])).rows
    for name, value in (FLOATS | INDEXES).items():
        rows[name] = value
    for name, time_us in TIMES_US.items():
        rows[f"{name}_s"] = time_us / 1e6
    rows["overlap"], rows["channels"], rows["demotions"] = overlap, 0b1000010, 0b10
    ids, names = ["订单" * 40, "b"], ["alike", "overexposed"]

    expected = pb.MatchOrdersResponse() if lists_orders else pb.MatchTripsResponse()
    for id in ids:
        match = expected.matches.add(
            order_id=id if lists_orders else "asker",
            trip_id="asker" if lists_orders else id,
            overlap=overlap,
            estimated=lists_orders,
            channels=["nearest", "coarse"],
            demotions=["overexposed"],
            **FLOATS,
            **INDEXES,
        )
        for name, time_us in TIMES_US.items():
            getattr(match, name).FromMicroseconds(time_us)

    encoded = encode_matches(rows, ids, lists_orders, "asker", names, lists_orders)
    assert type(expected).FromString(encoded).SerializeToString() == expected.SerializeToString()
