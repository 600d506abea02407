from collections import Counter

import h3.api.basic_int as h3
import pytest
from msgspec.structs import replace
from scipy import stats
from xxhash import xxh3_64_intdigest

from shunlu.errors import InvalidInput
from shunlu.experiments.design import Arm, Experiment, read_experiment

USERS = [f"user-{n}" for n in range(8000)]
TRIAL = Experiment(name="trial", arms=(Arm("a"), Arm("b", 3)))


def arms(experiment):
    return {user: arm.name for user in USERS if (arm := experiment.arm_of(user))}


def test_the_hash_never_changes_and_follows_the_weights():
    # The first arm has the lowest quarter of the 64-bit hashes.
    hashes = {user: xxh3_64_intdigest(f"trial/arm/{user}".encode()) for user in USERS}
    assert arms(TRIAL) == {user: "ab"[hash >= 2**62] for user, hash in hashes.items()}
    assert stats.binomtest(Counter(arms(TRIAL).values())["a"], len(USERS), 0.25).pvalue > 0.01


def test_two_experiments_are_independent():
    first, second = (replace(TRIAL, name=name, share=0.5) for name in ("trial-1", "trial-2"))
    sides = [[found.get(user, "out") for user in USERS] for found in map(arms, (first, second))]
    assert stats.chi2_contingency(stats.contingency.crosstab(*sides).count).pvalue > 0.01


def test_a_ramp_adds_units_and_moves_none():
    none, few, half, everyone = (arms(replace(TRIAL, share=s)) for s in (0, 0.1, 0.5, 1))
    assert none == {}
    assert few.items() < half.items() < everyone.items()
    assert [len(few), len(half), len(everyone)] == pytest.approx([800, 4000, 8000], rel=0.1)


def test_someone_without_an_id_is_in_no_experiment_by_user():
    assert TRIAL.arm_of(TRIAL.unit_of("", 0, 0)) is None


def test_a_switchback_unit_is_an_area_in_a_slot_whoever_asks():
    unit_of = replace(TRIAL, unit="switchback", slot_s=1800).unit_of
    here, *_, nearby = h3.cell_to_children(h3.latlng_to_cell(30.25, 120.15, 5), 7)
    far = h3.latlng_to_cell(31.25, 120.15, 7)
    assert unit_of("ann", here, 1800) == unit_of("", nearby, 3599)
    assert len({unit_of("", here, 1800), unit_of("", here, 3600), unit_of("", far, 1800)}) == 3


TWO_ARMS = 'arms = [{name = "a"}, {name = "b"}]'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TWO_ARMS, "missing required field `name`"),
        (f'name = "../x"\n{TWO_ARMS}', "name"),
        ('name = "x"\narms = [{name = "a"}]', "length >= 2"),
        ('name = "x"\narms = [{name = "a"}, {name = "a"}]', "Two arms have the same name"),
        ('name = "x"\narms = [{name = "a"}, {name = "b", weight = 0}]', "weight"),
        ('name = "x"\narms = [{name = "a"}, {name = "b", ranker = "r"}]', "unknown field `ranker`"),
        (f'name = "x"\nshare = 50\n{TWO_ARMS}', "share"),
        (f'name = "x"\nshare = nan\n{TWO_ARMS}', "share"),
        (f'name = "x"\nunit = "city"\n{TWO_ARMS}', "unit"),
        ("name = x", "cannot be read"),
    ],
)
def test_a_bad_design_names_its_cause(tmp_path, text, cause):
    (tmp_path / "x.toml").write_text(text)
    with pytest.raises(InvalidInput, match=rf"x\.toml.*{cause}"):
        read_experiment(tmp_path / "x.toml")
