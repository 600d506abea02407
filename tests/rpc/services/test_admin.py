import json
import re

from shunlu.v1.coupons_pb2 import GetCouponsRequest
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from shunlu.v1.subsidies_pb2 import GetSubsidyRequest
from tests.cli.run import shunlu
from tests.rpc.backend import order, place, trip


def test_status(backend):
    backend.put(order(), order(), order(None))
    backend.stored(trip())

    shown = shunlu("status", "--address", backend.server.address).out
    assert "roads:  town.osm, free-flow times\norders: 2 open\ntrips:  1 open\n" in shown
    assert re.search(r"rejections:\n(.*\n)*  MISSING_PLACE +\d", shown)

    found = json.loads(shunlu("status", "--json", "--address", backend.server.address).out)
    assert (found["book"]["open_orders"], found["rankers"]["one_off"]) == (2, "rule")
    assert found["calls"]["UpsertTrips OK"] >= 1


def test_a_service_without_its_model_says_what_to_train(backend):
    incentives = IncentiveServiceStub(backend.channel)
    ride = GetSubsidyRequest(origin=place("a"), destination=place("e"))
    assert "`shunlu subsidy plan`" in incentives.GetSubsidy(ride).message
    assert "`shunlu coupons plan`" in incentives.GetCoupons(GetCouponsRequest()).message
    untrained = backend.status().untrained
    assert len(untrained) == 9
    for command in untrained.values():
        assert "--promote" in shunlu(*command.partition(" …")[0].split()[1:], "--help").out
