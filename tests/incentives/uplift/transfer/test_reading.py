from dataclasses import replace
from unittest.mock import patch

import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.reading import TrialColumns
from shunlu.incentives.uplift.transfer.reading import read_both
from shunlu.tables import source
from tests.incentives.uplift.simulated_trials import write
from tests.incentives.uplift.transfer.biased_market import SCHEMA, queries, records

ROLES = TrialColumns(treatment="subsidy", control="0", outcome="ordered", features=SCHEMA.names)
LOG, TRIAL = queries(400, 0, is_trial=False), queries(200, 0, is_trial=True)


def read(folder, log, roles=ROLES):
    return read_both(
        write(folder / "trial.csv", records(TRIAL)), write(folder / "log.csv", log), roles
    )


def with_levels(*names):
    return records(replace(LOG, arm_names=names))


def with_cells(**cells):
    return [row | cells for row in records(LOG)]


@pytest.mark.parametrize(
    ("log", "reason", "said"),
    [
        (with_levels("0", "0", "0"), "NO_VARIATION", "log.csv has no variation in the subsidy"),
        (with_levels("2", "2.0", "2"), "NO_VARIATION", "every row has '2"),
        (with_levels("0", "2", "2"), "LEVELS_DIFFER", "trial.csv has the level '10', which"),
        (with_levels("0", "2", "7"), "LEVELS_DIFFER", "log.csv has the level '7', which"),
        (with_levels("2", "2", "10"), "LEVELS_DIFFER", "trial.csv has the level '0', which"),
        (with_levels("0", "2", "10") + with_levels("0", "2.0", "10"), "BAD_LEVELS", "same amount"),
        (with_cells(ordered="7.5") + records(LOG), "BAD_VALUE", "log.csv has amounts in ordered"),
        (with_cells(city="3"), "BAD_FEATURE", "city has text in"),
    ],
)
def test_a_log_that_does_not_fit_is_named(tmp_path, log, reason, said):
    with pytest.raises(InvalidInput, match=said) as raised:
        read(tmp_path, log)
    assert raised.value.reason == reason


def test_control_is_the_lowest_amount(tmp_path):
    with pytest.raises(InvalidInput, match="'0' is below '2'"):
        read(tmp_path, records(LOG), replace(ROLES, control="2"))


def test_the_log_is_another_file(tmp_path):
    path = write(tmp_path / "trial.csv", records(TRIAL))
    with pytest.raises(InvalidInput, match="the trial's own file"):
        read_both(path, path, ROLES)


def test_levels_and_words_mean_the_same_in_both_files(tmp_path):
    rows = with_levels("0.00", "2.00", "10.00")
    rows = [row | {"city": row["city"].replace("oslo", "Lima")} for row in rows]
    data = read(tmp_path, rows)
    log = data.log
    assert (log.arm_names, log.arms.tolist()) == (("0", "2", "10"), LOG.arms.tolist())
    assert log.schema.codes == {"city": {"lima": 0, "oslo": 1, "porto": 2, "xian": 3}}
    assert data.whole.features[:, 2].tolist() == (TRIAL.features[:, 2] + 1).tolist()
    assert log.features[:, 2].tolist() == [(0, 2, 3)[int(city)] for city in LOG.features[:, 2]]
    assert "Warning" not in " ".join(data.notes)


def test_each_file_is_parsed_once(tmp_path):
    with patch.object(source, "load_raw", wraps=source.load_raw) as load_raw:
        read(tmp_path, records(LOG))
    assert [call.args[0].name for call in load_raw.call_args_list] == ["trial.csv", "log.csv"]


def test_a_feature_on_another_scale_is_named(tmp_path):
    data = read(tmp_path, [row | {"wealth": 9 * float(row["wealth"])} for row in records(LOG)])
    assert "differ widely in wealth." in data.notes[-1]
