import time

import msgspec
import pytest

from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Manifest
from shunlu.v1 import subsidies_pb2 as pb
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from tests.incentives.subsidy.four_hour_campaign import DAY_S, FAR_AWAY, HOME, WORK, dictionary
from tests.rpc.backend import APPLIED, REJECTED, STALE, place, refusal, serving, wait_until
from tests.test_docs import ADDRESS, example

# The first slot is a day long, and half over.
START_S = int(time.time()) // 60 * 60 - DAY_S // 2


def promote(models, amount):
    planned, registry = dictionary(amount, start_s=START_S, length_s=DAY_S), model_registry(models)
    manifest = Manifest(kind="subsidy", parameters=msgspec.to_builtins(planned.terms))
    registry.promote(
        "subsidy", registry.repository.add("subsidy", Artifact(manifest, arrays=planned.arrays()))
    )


def quote(stub, day=None, origin=HOME):
    return stub.GetSubsidy(
        pb.GetSubsidyRequest(
            origin=origin and place((origin.lat, origin.lng)),
            destination=place((WORK.lat, WORK.lng)),
            time=None if day is None else {"seconds": START_S + day * DAY_S},
        )
    )


def redeem(stub, *redemptions):
    usual = {"order_id": "bad", "quote_time": {"seconds": START_S}, "amount": 1}
    request = pb.RecordRedemptionsRequest(redemptions=[usual | each for each in redemptions])
    return [(each.outcome, each.reason) for each in stub.RecordRedemptions(request).results]


def test_a_campaign_is_quoted_redeemed_and_stopped(tmp_path, capsys):
    promote(models := tmp_path / "models", 5)
    flags = "--no-map", "--state", tmp_path / "state", "--models", models, "--http-port", 0
    with serving(*flags) as backend:
        stub = IncentiveServiceStub(backend.channel)
        code, shown = example("docs/subsidies.md", "python")
        exec(code.replace(ADDRESS, backend.server.address), {})
        assert capsys.readouterr().out == shown

        promote(models, 7)
        wait_until(lambda: quote(stub, day=1).amount == 7)
        now = quote(stub)
        assert (now.amount, now.dictionary, now.provisional) == (5, "subsidy/1", False)
        assert now.slot_end_time.seconds == START_S + DAY_S
        assert quote(stub, day=4).reason == "OUTSIDE_DATES"
        assert quote(stub, origin=FAR_AWAY).reason == "OUTSIDE_AREA"
        assert refusal(quote, stub, origin=None).field == "origin"

        cases = [
            ({"order_id": "order-1", "amount": 5}, STALE, ""),
            ({"order_id": "order-1", "amount": 6}, REJECTED, "ALREADY_REDEEMED"),
            ({"order_id": ""}, REJECTED, "MISSING_ID"),
            ({"quote_time": None}, REJECTED, "BAD_TIME"),
            *(({"amount": bad}, REJECTED, "BAD_VALUE") for bad in (None, -1, float("nan"))),
            ({"order_id": "early", "quote_time": {"seconds": 1}}, APPLIED, "OUTSIDE_DATES"),
            ({"order_id": "large", "amount": 66}, APPLIED, ""),
        ]
        assert redeem(stub, *(case[0] for case in cases)) == [case[1:] for case in cases]
        assert refusal(redeem, stub, *[{}] * 10_001).reason == "TOO_LARGE"

        # A coupon's redemption is no subsidy's, even on the same order.
        coupon = {"order_id": "large", "campaign": "spring"}
        assert redeem(stub, coupon, {"order_id": "large", "amount": 66}) == [
            (REJECTED, "UNKNOWN_CAMPAIGN"),
            (STALE, ""),
        ]
        ahead = pb.RecordRedemptionsRequest(complete_until={"seconds": START_S + DAY_S})
        assert refusal(stub.RecordRedemptions, ahead).field == "complete_until"

        # 100 - 5 - 66 is less than the reserve of 30.
        spend = stub.GetSpend(pb.GetSpendRequest())
        assert (spend.spent, spend.remaining, spend.redemption_count) == (71, 29, 2)
        assert (spend.dictionary, spend.slot_dictionary) == ("subsidy/2", "subsidy/1")
        assert (quote(stub).amount, quote(stub, day=1).reason) == (5, "BUDGET_STOP")
        assert backend.metric("shunlu_subsidy_remaining") == pytest.approx(29)
        assert backend.metric("shunlu_subsidy_quotes_total", reason="BUDGET_STOP") == 1
