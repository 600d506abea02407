import json

import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import CouponDictionary, Offer, digest
from shunlu.incentives.coupons.live_campaigns import MAX_LIVE
from shunlu.model_kinds import live_models
from shunlu.models.repository import Repository
from tests.cli.run import shunlu

PLAN = pd.DataFrame({"user_id": [14.0, 15.0, 16.0], "coupon": ["a", "B", None]})


def publish(models, name, table=PLAN, **flags):
    result = api.publish_coupons(table, models=models, promote=True, campaign=name, **flags)
    return "\n".join(result.notes)


def loaded(models):
    return live_models(Repository(models)).refresh([]).find_all("coupons", CouponDictionary)


def live(models):
    return [int(each.name.partition("/")[2]) for each in loaded(models)]


def test_another_name_runs_beside_and_the_same_name_or_none_replaces(tmp_path):
    publish(tmp_path, "spring")
    assert "Still live: campaign 'spring' (coupons/1)" in publish(tmp_path, "summer")
    assert "It replaces campaign 'spring' (coupons/1). Users keep" in publish(tmp_path, "spring")
    assert live(tmp_path) == [3, 2]
    listed = shunlu("models", "list", "--models", tmp_path).out.splitlines()
    assert [line.split()[1] for line in listed] == ["replaced", "promoted", "promoted"]
    assert "campaign 'summer' from" in listed[1]
    assert publish(tmp_path, "").count("are no longer served") == 2
    assert live(tmp_path) == [4]
    for expected in ([3, 2], [2, 1], [1], []):
        shunlu("models", "rollback", "coupons", "--models", tmp_path)
        assert live(tmp_path) == expected


def test_a_promotion_says_whether_the_budget_starts_afresh(tmp_path):
    publish(tmp_path, "weekly", starts="2098-01-01")
    assert "starts afresh" in publish(tmp_path, "weekly", starts="2098-01-07")
    assert "Users keep" in publish(tmp_path, "weekly", starts="2098-01-07", ends="2099-01-01")
    publish(tmp_path, "revived", starts="2020-01-01")
    assert "Users keep" in publish(tmp_path, "revived", starts="2020-01-01", ends="2099-01-01")


def test_a_campaign_that_the_first_format_replaced_stays_replaced(tmp_path):
    publish(tmp_path, "spring")
    publish(tmp_path, "summer")
    (tmp_path / "coupons/state.json").write_text(json.dumps({"promoted": [1, 2]}))
    publish(tmp_path, "autumn")
    assert live(tmp_path) == [3, 2]


def test_a_damaged_campaign_takes_no_other_down(tmp_path):
    for name in ("a", "b", "c", "b"):
        publish(tmp_path, name)
    (tmp_path / "coupons/3/arrays.npz").write_text("damaged")
    assert live(tmp_path) == [4, 1]
    (tmp_path / "coupons/4/arrays.npz").write_text("damaged")
    assert live(tmp_path) == [2, 1]


@pytest.mark.parametrize("name", ["", "spring"])
@pytest.mark.parametrize(("flags", "kept"), [((), "EXPIRED"), (("--keep-granted",), "a")])
def test_one_campaign_is_ended_early(tmp_path, start, name, flags, kept):
    publish(models := tmp_path / "models", name, starts="2020-01-01", ends="2099-01-01")
    publish(models, "other", pd.DataFrame({"user_id": ["x"], "coupon": "c"}))
    start(*loaded(models)).ask("14", now_s=1.6e9)
    assert (
        "Still live: campaign 'other'"
        in shunlu("coupons", "end", name, "--models", models, *flags).out
    )
    now_s = loaded(models)[1].campaign.starts_s + 3600
    granted, new, other = start(*loaded(models)).ask("14", "15", "x", now_s=now_s)
    assert (granted, other) == (kept, "c")
    assert new in ("EXPIRED", "UNKNOWN_USER")
    assert "These are: " in shunlu("coupons", "end", "typo", "--models", models).error


def test_a_campaign_that_ends_for_new_users_keeps_its_place(tmp_path, start):
    models, now_s = tmp_path / "models", 1.6e9
    for name in ("old", "middle", "new"):
        table = pd.DataFrame({"user_id": ["x"], "coupon": name})
        publish(models, name, table, starts="2020-01-01", ends="2099-01-01")
        if name != "old":
            assert start(*loaded(models)).ask("x", now_s=now_s) == [name]
    for name in ("middle", "new"):
        api.end_coupons(name, models=models, keep_granted=True)
        process = start(*loaded(models))
        assert [x.campaign.name for x in process.coupons.promoted()] == ["new", "middle", "old"]
        assert process.ask("x", now_s=now_s) == ["new"]


def test_live_campaigns_are_limited_and_ended_ones_do_not_count(tmp_path):
    publish(tmp_path, "over", ends="2020-01-01")
    for number in range(MAX_LIVE):
        publish(tmp_path, str(number))
    with pytest.raises(InvalidInput, match="16 campaigns are live, which is the limit"):
        publish(tmp_path, "one more")
    publish(tmp_path, "0")
    assert len(live(tmp_path)) == MAX_LIVE


def test_a_published_budget_needs_face_values_and_takes_probabilities(tmp_path):
    with pytest.raises(InvalidInput, match="'B' has no face value"):
        publish(tmp_path, "x", budget=9, coupon={"a": 2})
    table = PLAN.assign(redemption=[0.25, None, 7])
    assert "is not a probability" in publish(
        tmp_path, "x", table, budget=9, coupon={"a": 2, "b": 5}
    )
    (dictionary,) = loaded(tmp_path)
    offers = [dictionary.offer_to(digest(id)) for id in ("14", "15")]
    assert (offers, dictionary.campaign.budget) == ([Offer("a", 2, 0.25), Offer("B", 5, 1)], 9)
