import numpy as np
import pandas as pd
import pytest

from shunlu import api
from shunlu.api.run import source_of
from shunlu.incentives.uplift.dose.reading import read_doses
from shunlu.incentives.uplift.reading import TrialColumns, read_data
from shunlu.incentives.uplift.transfer.reading import read_both

ROLES = TrialColumns(treatment="off", control="0", outcome="ordered", features=["a", "b"])


def visits(users, *, by_user=True, levels=2):
    """Each user has six rows and an order rate of their own. The treatment does nothing."""
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=users) for name in "ab"} | {"User ID": range(users)}
    table = pd.DataFrame(columns | {"off": random.integers(levels, size=users)})
    table = table.loc[table.index.repeat(6)].reset_index(drop=True)
    table["ordered"] = random.random(len(table)) < random.beta(0.5, 1, users).repeat(6)
    return table if by_user else table.assign(off=random.integers(levels, size=len(table)))


def test_a_model_of_noise_does_not_beat_random_targeting_by_recognising_users():
    roles = {"treatment": "off", "control": 0, "outcome": "ordered", "features": ["a", "b"]}
    model = api.train_uplift(visits(1500), **roles, quiet=True)
    assert "7,500 DUPLICATE_USER" in "".join(model.notes)
    assert "beats random targeting for" not in model.figures["verdict"]


@pytest.mark.parametrize(("by_user", "step"), [(True, 6), (False, 1)])
def test_later_rows_stay_only_if_each_was_randomised(by_user, step):
    table = visits(200, by_user=by_user, levels=4)
    source = source_of(table, "data")
    for trial in read_data(source, ROLES).whole, read_doses(source, ROLES, None, None).whole:
        assert trial.outcomes.tolist() == table["ordered"][::step].tolist()


def test_blank_ids_are_not_one_user():
    assert (
        len(read_data(source_of(visits(200).assign(**{"User ID": ""}), "data"), ROLES).whole)
        == 1200
    )


def test_an_observational_log_keeps_all_its_rows():
    data = read_both(source_of(visits(200), "data"), source_of(visits(300), "log"), ROLES)
    assert (len(data.whole), len(data.log)) == (200, 1800)
