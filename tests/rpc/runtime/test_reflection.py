import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

SERVICES = [
    f"shunlu.v1.{name}Service"
    for name in ("Matching", "Roads", "Event", "Admin", "Model", "Experiment")
]


def test_reflection_lists_the_services(backend):
    assert set(SERVICES) < set(ProtoReflectionDescriptorDatabase(backend.channel).get_services())


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_each_version_of_reflection_describes_every_service_that_it_lists(backend, version):
    call = backend.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    (listed,) = call(iter([ServerReflectionRequest(list_services="")]))
    names = [service.name for service in listed.list_services_response.service]
    assert {*SERVICES, f"grpc.reflection.{version}.ServerReflection"} < set(names)
    replies = call(ServerReflectionRequest(file_containing_symbol=name) for name in names)
    for name, reply in zip(names, replies, strict=True):
        file = FileDescriptorProto.FromString(
            reply.file_descriptor_response.file_descriptor_proto[0]
        )
        assert name in [f"{file.package}.{service.name}" for service in file.service]
