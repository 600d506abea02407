from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from shunlu.v1.coupons_pb2 import GetCouponsRequest, UserCoupon
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from tests.cli.run import shunlu
from tests.incentives.known_model import write
from tests.rpc.backend import serving, wait_until


def test_dictionaries_are_swapped_whole_while_calls_go_on(tmp_path):
    (models := tmp_path / "models").mkdir()

    def publish(rows, *flags):
        plan = write(tmp_path / "plan.csv", "user_id,coupon", *rows)
        assert not shunlu("coupons", "publish", plan, "--models", models, "--promote", *flags).error

    with serving("--no-map", "--state", tmp_path / "state", "--models", models) as backend:
        stub, seen = IncentiveServiceStub(backend.channel), {}

        def is_serving(version):
            reply = stub.GetCoupons(GetCouponsRequest(user_ids=["007", "7", "x"]))
            answers = (e.coupon or UserCoupon.Reason.Name(e.reason)[7:] for e in reply.coupons)
            seen.setdefault((reply.dictionary, reply.campaign), set()).add(tuple(answers))
            return reply.dictionary == version

        assert is_serving("")
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(wait_until, lambda: is_serving("coupons/3"))
            publish(["007,a", "7,", "x,a", "x,b"], "--campaign", "spring")
            wait_until(lambda: is_serving("coupons/1"))
            publish(["007,", "7,b", "x,a"])
            wait_until(lambda: is_serving("coupons/2"))
            publish(["007,a"], "--ends", "2020-01-01")
            load.result()
        with pytest.raises(grpc.RpcError, match="the limit is 10,000"):
            stub.GetCoupons(GetCouponsRequest(user_ids=["7"] * 10_001))

    assert seen == {
        ("", ""): {("NO_CAMPAIGN",) * 3},
        ("coupons/1", "spring"): {("a", "NOT_CHOSEN", "UNKNOWN_USER")},
        ("coupons/2", ""): {("NOT_CHOSEN", "b", "a")},
        ("coupons/3", ""): {("EXPIRED",) * 3},
    }
