import pytest

from shunlu.errors import InvalidInput
from shunlu.events.folder import LogFolder
from shunlu.events.retention import Retention
from shunlu.events.settings import LogSettings
from tests.events.serving import logged
from tests.matching.books import DAY_S, HOUR_S, NOW_S


def files(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_an_hour_becomes_one_file_once_it_is_over(tmp_path):
    folder = LogFolder(tmp_path)
    folder.add("events", {"n": [1]}, NOW_S)
    folder.add("events", {"n": [2], "new": [0.5]}, NOW_S + 3599)
    folder.merge(NOW_S + 3599)
    assert len(files(tmp_path)) == 2
    folder.merge(NOW_S + HOUR_S)
    assert files(tmp_path) == ["events/2027-01-04T07.parquet"]

    # The clock goes back.
    folder.add("events", {"n": [3]}, NOW_S)
    folder.merge(NOW_S + HOUR_S)
    assert logged(tmp_path, "events", "n, new") == [(1, None), (2, 0.5), (3, None)]


def test_a_damaged_hour_holds_up_neither_merging_nor_retention(tmp_path):
    folder = LogFolder(tmp_path)
    for hour in (0, 1):
        folder.add("events", {"n": [hour]}, NOW_S + hour * HOUR_S)
    (tmp_path / "events/2027-01-04T07/torn.parquet").touch()
    with pytest.raises(InvalidInput, match="torn"):
        folder.merge(NOW_S + 2 * HOUR_S)
    Retention(folder, LogSettings(keep_days=1)).prune([], NOW_S + DAY_S + HOUR_S)
    assert files(tmp_path) == ["events/2027-01-04T08.parquet"]


@pytest.mark.parametrize(
    ("keep_days", "files_that_fit", "hours"),
    [(30, 99, [0, 1, 2, 3]), (2 / 24, 99, [1, 2, 3]), (30, 5, [2, 3]), (30, 3, [3])],
)
def test_whole_hours_go_when_too_old_or_too_large(tmp_path, keep_days, files_that_fit, hours):
    folder, now_s = LogFolder(tmp_path), NOW_S + 3 * HOUR_S
    folder.write("events", "imported", {"n": [-1]})
    for hour in range(4):
        for table in ("events", "responses"):
            folder.add(table, {"n": [hour]}, NOW_S + hour * HOUR_S)
    folder.merge(now_s)
    file_gb = (tmp_path / "events/imported.parquet").stat().st_size / 1e9
    settings = LogSettings(keep_days=keep_days, max_gb=files_that_fit * file_gb)
    Retention(folder, settings).prune([], now_s)
    assert [n for (n,) in logged(tmp_path, "responses", "n")] == hours
    assert [n for (n,) in logged(tmp_path, "events", "n")] == [-1, *hours]
