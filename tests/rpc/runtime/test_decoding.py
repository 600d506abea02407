"""Requests that are counted before they are parsed. Protobuf's own parser is the reference."""

import random

import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from shunlu.errors import InvalidInput, attempt
from shunlu.rpc.runtime import decoding
from shunlu.rpc.runtime.decoding import Decoder
from shunlu.rpc.services import registry as services
from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import order, trip

REQUESTS = [
    method.input_type
    for name, file in vars(services).items()
    if name.endswith("_pb2")
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def delimited(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def overlong_lists(message, around=()):
    """For each list at any depth, its path and a message in which it has 100,001 entries."""
    for field in message.fields:
        if field.is_repeated:
            is_delimited = field.message_type or field.type == FieldDescriptor.TYPE_STRING
            packed = delimited(field.number, bytes(8 * 100_001))
            yield field.name, delimited(field.number, b"") * 100_001 if is_delimited else packed
        if field.message_type and field.message_type not in (*around, message):
            name = f"{field.name}[0]" if field.is_repeated else field.name
            for path, raw in overlong_lists(field.message_type, (*around, message)):
                yield f"{name}.{path}", delimited(field.number, raw)


def refused(request_type, raw):
    with pytest.raises(InvalidInput) as raised:
        Decoder(request_type.DESCRIPTOR).decode(raw)
    return raised.value.reason, raised.value.field


@pytest.mark.parametrize("descriptor", REQUESTS, ids=lambda each: each.name)
def test_every_overlong_list_is_refused_by_its_path(descriptor):
    for path, raw in overlong_lists(descriptor):
        assert refused(GetMessageClass(descriptor), raw) == ("TOO_LARGE", path)


def test_short_lists_are_refused_if_their_messages_are_too_many_in_all():
    raw = pb.UpsertTripsRequest(trips=[{"booked": [{}] * 65}]).SerializeToString() * 10_000
    assert refused(pb.UpsertTripsRequest, raw) == ("TOO_LARGE", "trips.booked")


def test_a_list_cannot_grow_past_the_count_by_merging():
    raw = pb.MatchOrdersRequest(trip={"blocked_ids": [""] * 1000}).SerializeToString() * 101
    assert refused(pb.MatchOrdersRequest, raw) == ("TOO_LARGE", "trip.blocked_ids")


def test_a_batch_with_every_list_at_its_limit_is_parsed_whole():
    full = pb.Trip(stops=[{}] * 16, booked=[{}] * 16, progress={"served": [{}] * 64})
    request = pb.UpsertTripsRequest(trips=[full] * 10_000)
    assert Decoder(request.DESCRIPTOR).decode(request.SerializeToString()) == request


def test_damaged_bytes_decode_as_protobuf_has_them(monkeypatch):
    monkeypatch.setattr(decoding, "_CHUNK_BYTES", 20)
    trips = [trip(trip_id=str(i), booked=[order(blocked_ids=["x", "y"])]) for i in range(3)]
    sound = pb.UpsertTripsRequest(trips=trips).SerializeToString()
    rng, decoder = random.Random(0), Decoder(pb.UpsertTripsRequest.DESCRIPTOR)
    for _ in range(5000):
        raw = bytearray(sound)
        raw[rng.randrange(len(raw))] = rng.randrange(256)
        decoded = attempt(decoder.decode, bytes(raw))
        try:
            expected = pb.UpsertTripsRequest.FromString(bytes(raw))
        except DecodeError:
            assert decoded.reason == "BAD_MESSAGE"
        else:
            assert decoded.SerializeToString() == expected.SerializeToString()
