from pathlib import Path

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import Campaign, CouponDictionary, NoCoupon, dictionary_of
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Version, read_version

CAMPAIGN = Campaign(name="spring", starts_s=100, ends_s=200, coupons=["a", "b"])


def built(ids, coupons):
    manifest, _, arrays = dictionary_of(CAMPAIGN, ids, np.array(coupons))
    return manifest, arrays


def opened(manifest, arrays):
    return CouponDictionary(Version("coupons", 1, manifest, b"", arrays))


def test_each_user_gets_their_own_coupon_and_a_stranger_none():
    ids = [str(number) for number in range(30_000)]
    dictionary = opened(*built(ids, np.arange(30_000) % 3 - 1))
    expected = [NoCoupon.NOT_CHOSEN, "a", "b"] * 10_000
    assert [dictionary.coupon_of(id, 150) for id in ids] == expected
    strangers = [*(f"0{id}" for id in ids), "", "1 ", "1\0"]
    assert {dictionary.coupon_of(id, 150) for id in strangers} == {NoCoupon.UNKNOWN_USER}


def test_half_a_digest_in_common_is_not_the_same_user():
    manifest, own = built(["me"], [1])
    others = {"high": own["high"], "low": own["low"] + 1, "coupon": own["coupon"] - 1}
    assert opened(manifest, others).coupon_of("me", 150) is NoCoupon.UNKNOWN_USER
    both = {name: np.append(others[name], own[name]) for name in own}
    assert opened(manifest, both).coupon_of("me", 150) == "b"


def test_the_first_format_opens_and_holds_from_its_start_until_its_end():
    dictionary = CouponDictionary(read_version(Path(__file__).parent / "format_1", "coupons"))
    found = [dictionary.coupon_of("007", now_s) for now_s in (99, 100, 199, 200)]
    assert found == [NoCoupon.NOT_STARTED, "b", "b", NoCoupon.EXPIRED]


@pytest.mark.parametrize(
    ("name", "damage"),
    [("high", np.flip), ("low", lambda a: a[1:]), ("coupon", lambda a: a + 2), ("low", np.float64)],
)
def test_a_damaged_dictionary_is_never_promoted(tmp_path, name, damage):
    manifest, arrays = built(["x", "y"], [0, 1])
    registry = model_registry(tmp_path)
    registry.repository.add(
        "coupons", Artifact(manifest, arrays=arrays | {name: damage(arrays[name])})
    )
    with pytest.raises(InvalidInput, match="coupons/1 has missing or wrong arrays"):
        registry.promote("coupons", 1)
