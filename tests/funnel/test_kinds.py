import pytest

from shunlu.errors import InvalidInput
from shunlu.funnel.kinds import choose_kinds, kinds_of
from shunlu.learning.funnel.steps import SHOPPING


def test_each_kind_has_its_own_steps():
    assert {kind: "".join(s[0] for s in f.steps) for kind, f in kinds_of(SHOPPING).items()} == {
        "clicks-only": "cb",
        "esmm": "cb",
        "esm2": "cdb",
        "hm3": "cmdb",
    }
    with pytest.raises(InvalidInput, match=r"hm3 needs more .* clicks-only, esmm, esm2"):
        choose_kinds(SHOPPING.keeping({"click", "deciding", "buy"}), ["hm3"])
