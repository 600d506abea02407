from pathlib import Path

import h3.api.basic_int as h3
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.campaign import promoted_campaign
from shunlu.incentives.subsidy.cells import ParentMask
from shunlu.incentives.subsidy.dictionary import Dictionary
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Manifest, Repository
from tests.incentives.subsidy.four_hour_campaign import HOME, WORK, dictionary


@given(st.floats(-90, 90), st.floats(-180, 180), st.integers(2, 10), st.integers(0, 2))
def test_the_masks_give_h3s_parent(lat, lng, resolution, coarser):
    cell = h3.latlng_to_cell(lat, lng, resolution)
    assert ParentMask.to(resolution - coarser).of(cell) == h3.cell_to_parent(
        cell, resolution - coarser
    )


def test_the_first_format_serves_and_can_be_planned_from():
    repository = Repository(Path(__file__).parent / "format_1")
    table = Dictionary.of(repository.load("subsidy", 1)).table(3)
    assert (table.subsidy(HOME, WORK).amount, table.subsidy(WORK, HOME).amount) == (5, 1)
    campaign, plan = promoted_campaign(repository)
    assert (campaign.zone.key, plan.budget) == ("Asia/Shanghai", 100)
    # Two classes, each with two orders, at 1 and at 5.
    assert campaign.controller.forecast.totals(plan.levels).spend.tolist() == [12] * 4


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        ("origins", np.flip, "out of order"),
        ("levels", lambda a: a[1:], "differ in length"),
        ("starts", lambda a: np.append(a[:-1], 2**58), "differ in length"),
        ("levels", lambda a: a + 1, "a level has no amount"),
        ("reserves", lambda a: a * np.nan, "a reserve is negative, or not a number"),
        ("reserves", lambda a: a[1:], "not for 4 slots"),
        ("area", np.float64, "Cannot cast"),
        ("layout_version", lambda _: 2, "a newer shunlu"),
        ("budget", lambda _: -1, "budget"),
    ],
)
def test_a_damaged_dictionary_is_never_promoted(tmp_path, name, damage, fault):
    sound, registry = dictionary(5), model_registry(tmp_path)
    arrays, parameters = dict(sound.arrays()), msgspec.to_builtins(sound.terms)
    holder = arrays if name in arrays else parameters
    holder[name] = damage(holder[name])
    registry.repository.add(
        "subsidy", Artifact(Manifest(kind="subsidy", parameters=parameters), arrays=arrays)
    )
    with pytest.raises(InvalidInput, match=f"subsidy/1 cannot be read: .*{fault}"):
        registry.promote("subsidy", 1)
