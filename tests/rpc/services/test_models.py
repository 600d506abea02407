import os

from shunlu.v1 import matching_pb2 as pb
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.models.graphs import add, times
from tests.rpc.backend import order, serving, trip


def test_the_rule_visibly_stands_in_for_a_broken_model_and_a_missing_one(tmp_path):
    half_copied = tmp_path / "models" / "one_off"
    (half_copied / "1").mkdir(parents=True)
    (half_copied / "state.json").write_text('{"promoted": [1]}')
    env = os.environ | {"SHUNLU_MATCHING__RIDER_SIDE__RANKER": "absent"}
    flags = ["--roads", TOWN.folder, "--state", tmp_path / "state", "--http-port", 0]

    with serving(*flags, "--models", tmp_path / "models", env=env) as backend:
        driver, rider = backend.stored(trip()), backend.stored(order())
        for query, model in ((driver, "one_off/1"), (rider, "absent")):
            reply = backend.match(query)
            assert (len(reply.matches), reply.ranker) == (1, "rule")
            assert model in reply.ranker_fallback
        assert backend.check(driver, rider).ranker_fallback
        assert not backend.match(trip(end=None, scene=pb.SCENE_NEARBY)).ranker_fallback
        assert set(backend.status().fallbacks) == {"one_off", "rider_side"}
        assert (
            backend.metric("shunlu_fallbacks_total", method="MatchOrders", reason="RULE_RANKED")
            == 1
        )
        assert backend.metric("shunlu_model_failures") == 1
        assert sum("model not loaded" in line for line in backend.server.log) == 1


def test_a_ranker_with_no_explainer_says_so_under_explain(tmp_path):
    add(tmp_path / "models", times(1))
    assert not shunlu("models", "promote", "one_off", "--models", tmp_path / "models").error
    flags = ["--roads", TOWN.folder, "--state", tmp_path / "state", "--http-port", 0]

    with serving(*flags, "--models", tmp_path / "models") as backend:
        driver, rider = backend.stored(trip()), backend.stored(order())
        reply = backend.match(driver, explain=True)
        assert (reply.ranker, reply.matches[0].contributions) == ("one_off/1", [])
        assert "one_off/1 has no explainer" in reply.explain_fallback
        assert not backend.match(driver).explain_fallback
        assert not backend.match(rider, explain=True).explain_fallback  # The rule ranks.
        labels = {"method": "MatchOrders", "reason": "NO_EXPLANATION"}
        assert backend.metric("shunlu_fallbacks_total", **labels) == 1
