from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest

from shunlu.v1.coupons_pb2 import GetCouponsRequest, UserCoupon
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from shunlu.v1.subsidies_pb2 import GetSpendRequest
from tests.cli.run import shunlu
from tests.incentives.known_model import write
from tests.rpc.backend import serving, wait_until
from tests.store.valkey import running_valkey
from tests.test_docs import ADDRESS, example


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


def test_two_workers_serve_two_campaigns_and_keep_a_budget_over_a_restart(tmp_path, capsys):
    models, flags = tmp_path / "models", ("--no-map", "--state", tmp_path / "state")
    spring = write(tmp_path / "spring.csv", "user_id,coupon", *(f"{n:03},off_5" for n in range(50)))
    summer = write(tmp_path / "summer.csv", "user_id,coupon", "049,off_2")
    limit = "--budget", 100, "--coupon", "off_5=5", "--promote"
    shunlu("coupons", "publish", spring, "--models", models, "--campaign", "spring", *limit)
    shunlu("coupons", "publish", summer, "--models", models, "--campaign", "summer")

    def ask(backend, number):
        request = GetCouponsRequest(user_ids=[f"{number:03}"])
        (answer,) = IncentiveServiceStub(backend.channel).GetCoupons(request).coupons
        return answer.campaign, answer.coupon or UserCoupon.Reason.Name(answer.reason)

    with serving(*flags, "--models", models, "--workers", 2, "--http-port", 0) as backend:
        code, shown = example("docs/serving_coupons.md", "python")
        exec(code.replace(ADDRESS, backend.server.address), {})
        assert capsys.readouterr().out.endswith(shown)
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(partial(ask, backend), range(49)))
        stopped = "spring", "REASON_BUDGET_STOP"
        assert Counter(answers) == {("spring", "off_5"): 20, stopped: 29}
        promoted = shunlu("models", "promote", "coupons/2", "--address", backend.server.address)
        assert "Still live: campaign 'spring' (coupons/1)" in promoted.out

    with serving(*flags, "--models", models, "--http-port", 0) as backend:
        assert [ask(backend, n) for n in range(50)] == [*answers, ("summer", "off_2")]
        spend = IncentiveServiceStub(backend.channel).GetSpend(GetSpendRequest())
        new, old = spend.coupon_campaigns
        assert (new.grant_count, new.HasField("budget"), new.stopped) == (1, False, False)
        assert (old.spent, old.remaining, old.liability, old.stopped) == (5, 95, 95, True)
        assert backend.metric("shunlu_coupon_grants", campaign="spring") == 20


def test_a_full_or_lost_store_is_a_named_fallback(tmp_path):
    plan = write(tmp_path / "plan.csv", "user_id,coupon", "old,a", "new,a")
    flags = "--models", tmp_path / "models"
    shunlu("coupons", "publish", plan, *flags, "--budget", 99, "--coupon", "a=5", "--promote")
    flags += "--no-map", "--state", tmp_path / "state", "--http-port", 0
    with (
        running_valkey(tmp_path / "store") as store,
        serving(*flags, "--store", store.url) as backend,
    ):

        def ask(*user_ids):
            reply = IncentiveServiceStub(backend.channel).GetCoupons(
                GetCouponsRequest(user_ids=user_ids)
            )
            return [each.coupon or each.reason for each in reply.coupons], reply.fallback

        assert ask("old") == (["a"], "")
        store.client.config_set("maxmemory", 1)
        assert ask("old", "new") == (["a", UserCoupon.REASON_NOT_RECORDED], "DISK_FULL")
        store.kill()
        assert ask("old", "new") == (["a", UserCoupon.REASON_NOT_RECORDED], "STORE_LOST")
        for reason in ("DISK_FULL", "STORE_LOST"):
            assert backend.metric("shunlu_fallbacks_total", method="GetCoupons", reason=reason) == 1
        store.start()
        wait_until(lambda: ask("new") == (["a"], ""))
