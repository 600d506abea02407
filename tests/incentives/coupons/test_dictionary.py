from pathlib import Path

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import (
    NONE,
    Campaign,
    CouponDictionary,
    Offer,
    check_ids,
    dictionary_of,
    digest,
)
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Version, read_version

CAMPAIGN = Campaign(name="spring", starts_s=100, ends_s=200, coupons=["a", "b"])


def built(ids, coupons):
    manifest, _, arrays = dictionary_of(CAMPAIGN, ids, np.array(coupons))
    return manifest, arrays


def opened(manifest, arrays):
    return CouponDictionary(Version("coupons", 1, manifest, b"", arrays))


def coupon_of(dictionary, user_id):
    offer = dictionary.offer_to(digest(user_id))
    return offer.coupon if isinstance(offer, Offer) else offer


def test_each_user_gets_their_own_coupon_and_a_stranger_none():
    ids = [str(number) for number in range(30_000)]
    dictionary = opened(*built(ids, np.arange(30_000) % 3 - 1))
    expected = [NONE, "a", "b"] * 10_000
    assert [coupon_of(dictionary, id) for id in ids] == expected
    strangers = [*(f"0{id}" for id in ids), "", "1 ", "1\0"]
    assert {coupon_of(dictionary, id) for id in strangers} == {None}


def test_half_a_digest_in_common_is_not_the_same_user():
    manifest, own = built(["me"], [1])
    others = {"high": own["high"], "low": own["low"] + 1, "coupon": own["coupon"] - 1}
    assert coupon_of(opened(manifest, others), "me") is None
    both = {name: np.append(others[name], own[name]) for name in own}
    assert coupon_of(opened(manifest, both), "me") == "b"


def test_the_first_format_opens_and_holds_from_its_start_until_its_end(start):
    dictionary = CouponDictionary(read_version(Path(__file__).parent / "format_1", "coupons"))
    process = start(dictionary)
    found = [process.ask("007", now_s=now_s) for now_s in (99, 100, 199, 200)]
    assert found == [["NOT_STARTED"], ["b"], ["b"], ["EXPIRED"]]


@pytest.mark.parametrize("ids", [["14.0"], ["1.0", "2.0", "guest"], ["1.2345678901234568e+18"]])
def test_ids_that_were_written_as_floats_are_refused(ids):
    with pytest.raises(InvalidInput, match="are floats, as pandas writes"):
        built(ids, [0] * len(ids))


@pytest.mark.parametrize("ids", [["7", "007", "7.0"], ["1.0", "1.1", "2.0"], ["a.0"], ["10.0.0.0"]])
def test_a_real_id_may_have_a_dot(ids):
    check_ids(ids)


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
