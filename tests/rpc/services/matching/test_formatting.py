import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.timestamp_pb2 import Timestamp

from shunlu._native import encode_matches
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import Place
from tests.matching.ranking.high_street_searches import matcher_of, order_from, ranked

FLOATS = {"score": -0.5, "detour_s": 0, "detour_m": -12.25, "shared_fraction": 1, "approach_s": 7}
FLOATS |= {"pickup_walk_m": 212.5, "dropoff_walk_m": 0}
POINTS = {
    "pickup_point": Place(lat=-33.123456789012, lng=151.2, heading_deg=0),
    "dropoff_point": Place(lat=0, lng=-0.5),
}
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
    for name, point in POINTS.items():
        rows[f"{name}_lat"], rows[f"{name}_lng"] = point.lat, point.lng
        rows[f"{name}_heading_deg"] = point.heading_deg if point.HasField("heading_deg") else None
    rows["overlap"], rows["channels"], rows["demotions"] = overlap, 0b1000010, 0b10
    ids, names = ["订单" * 40, "b"], ["alike", "overexposed"]

    expected = pb.MatchOrdersResponse() if lists_orders else pb.MatchTripsResponse()
    for id in ids:
        match = expected.matches.add(
            order_id=id if lists_orders else "requester",
            trip_id="requester" if lists_orders else id,
            overlap=overlap,
            estimated=lists_orders,
            channels=["nearest", "coarse"],
            demotions=["overexposed"],
            **FLOATS,
            **INDEXES,
            **POINTS,
        )
        for name, time_us in TIMES_US.items():
            getattr(match, name).FromMicroseconds(time_us)

    encoded = encode_matches(
        rows,
        ids,
        lists_orders=lists_orders,
        requester_id="requester",
        demotion_names=names,
        estimated=lists_orders,
    )
    assert type(expected).FromString(encoded).SerializeToString() == expected.SerializeToString()


# cpp/wire/ writes these messages by hand. After a change to one, change its encoder and this table.
HAND_WRITTEN = {
    # Python adds fields 22 to 25, on request.
    pb.Match: """
        1:order_id:string 2:trip_id:string 3:score:float 4:detour_s:float 5:detour_m:float
        6:overlap:float 7:shared_fraction:float 8:pickup_time:message 9:dropoff_time:message
        10:pickup_index:uint32 11:dropoff_index:uint32 12:departure_time:message
        13:approach_s:float 14:estimated:bool 15:channels:string 16:demotions:string
        17:arrival_time:message 18:pickup_point:message 19:dropoff_point:message
        20:pickup_walk_m:float 21:dropoff_walk_m:float
        22:order:message 23:trip:message 24:route_polyline6:string 25:route_overlap:float
        26:contributions:message""",
    pb.Stop: "1:order_id:string 2:kind:enum 3:planned_time:message 4:place:message 5:walk_m:float",
    Place: "1:lat:double 2:lng:double 3:heading_deg:float",
    # The C++ writes fields 1, 4 and 5, and appends the others as Python has encoded them.
    pb.ProgressResult: """
        1:trip_id:string 2:reason:string 3:message:string 4:stops:message 5:arrival_time:message
        6:obstacles:message 7:new_alerts:message 8:withdrawn_alert_ids:string
        9:watch_fallbacks:string""",
    pb.ReportProgressResponse: "1:results:message",
    Timestamp: "1:seconds:int64 2:nanos:int32",
}


@pytest.mark.parametrize("message", HAND_WRITTEN, ids=lambda message: message.DESCRIPTOR.name)
def test_a_hand_written_message_has_just_the_fields_that_its_encoder_knows(message):
    expected = {
        (int(number), name, getattr(FieldDescriptor, f"TYPE_{type_name.upper()}"))
        for number, name, type_name in (field.split(":") for field in HAND_WRITTEN[message].split())
    }
    assert {(f.number, f.name, f.type) for f in message.DESCRIPTOR.fields} == expected


def test_the_numbers_that_the_encoders_assume():
    for response in (pb.MatchOrdersResponse, pb.MatchTripsResponse):
        assert response.DESCRIPTOR.fields_by_name["matches"].number == 1
    assert dict(pb.Stop.Kind.items()) == {
        "KIND_UNSPECIFIED": 0,
        "KIND_PICKUP": 1,
        "KIND_DROPOFF": 2,
    }
