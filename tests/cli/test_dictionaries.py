import pytest

from shunlu.matching.items import Person
from shunlu.models.repository import Repository
from tests.cli.run import shunlu
from tests.matching.ranking.high_street_searches import matcher_of, order_from, ranked
from tests.matching.training.tables_of_logs import choices, imported, shown


def served(models, driver_id, *names):
    ranking = ranked(
        matcher_of([order_from("a", 1000)], Repository(models)), driver=Person(driver_id)
    )
    return [ranking.features[0, ranking.layout.names.index(name)] for name in names]


def test_built_habits_are_served(tmp_path):
    imported(tmp_path, choices())
    models = tmp_path / "models"
    ran = shunlu("profiles", "build", tmp_path / "logs", "--models", models, "--promote")
    assert "5 drivers" in ran.out
    names = "habit.accepted", "habit.acceptance", "habit.price_minor"
    assert served(models, "driver-0", *names) == [20, 1 / 4, 4000]
    assert served(models, "new", *names) == pytest.approx([float("nan")] * 3, nan_ok=True)


def test_habits_need_drivers_ids(tmp_path):
    imported(tmp_path, [shown(1, overlap=1)])
    ran = shunlu("profiles", "build", tmp_path / "logs", "--models", tmp_path / "m", "--complete")
    assert "driver with an id" in ran.error


def test_a_loaded_table_is_served_without_its_bad_rows(tmp_path):
    table, models = tmp_path / "users.csv", tmp_path / "models"
    rows = "007,4.5,2026-01-01", "007,1,2026-01-01", "007,2,2030-01-01", "7,many,2026-01-01"
    table.write_text("\n".join(["Driver ID,Star rating,as_of", *rows]))
    ran = shunlu("profiles", "load", table, "--models", models, "--promote")
    assert "Set aside 2 of 4" in ran.out
    assert "--features" in ran.out
    assert served(models, "007", "profile.star_rating") == [4.5]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("stars\n5", [], "user_id"),
        ("user_id\nal", [], "columns of numbers"),
        ("user_id,stars\nal,5", ["--features", "age"], "no column age"),
        ("user_id,city\nal,Porto", [], "'Porto' is not a number"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, flags, cause):
    (tmp_path / "users.csv").write_text(text)
    ran = shunlu("profiles", "load", tmp_path / "users.csv", "--models", tmp_path / "m", *flags)
    assert cause in ran.error
