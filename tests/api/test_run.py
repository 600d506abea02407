import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shunlu.api.run import Run, check_between, names_of, source_of
from shunlu.errors import InvalidInput
from shunlu.geo import Datum


def test_options_override_the_defaults_of_the_function():
    plain = Run().reading("Asia/Tokyo", "bd09", {"price": "total"})
    assert (plain.timezone, plain.datum.value) == ("Asia/Tokyo", "bd09")
    assert (plain.renames, plain.remembered) == ({}, {"price": "total"})
    given = Run(columns={"price": 3}, timezone="UTC", datum="wgs84").reading("Asia/Tokyo", "bd09")
    assert (given.timezone, given.datum, given.renames) == ("UTC", Datum.WGS84, {"price": "3"})


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"timezone": "Mars/Olympus"}, "--timezone"),
        ({"date_order": "ymd"}, "--date-order"),
        ({"datum": "nad83"}, "--datum"),
        ({"columns": ["price=total"]}, "columns"),
    ],
)
def test_a_bad_option_is_named(options, field):
    with pytest.raises(InvalidInput) as refused:
        Run(**options).reading()
    assert refused.value.field == field


def test_a_range_includes_its_ends_and_no_nan():
    for value in (None, 0, 1):
        check_between(value, 0, 1, "--share")
    for value in (-0.1, 1.1, np.nan):
        with pytest.raises(InvalidInput, match="is not from 0 to 1"):
            check_between(value, 0, 1, "--share")


@pytest.mark.parametrize(("quiet", "printed"), [(False, "a\nGBK\n"), (True, "")])
def test_notes_are_kept_even_when_nothing_is_printed(capsys, quiet, printed):
    run = Run(quiet=quiet)
    run.say("a")
    notify = run.reading().notify
    notify("GBK")
    notify("GBK")
    assert (run.notes, capsys.readouterr().out) == (["a", "GBK"], printed)


def test_a_scratch_file_lasts_as_long_as_its_run():
    run = Run()
    (file := run.output(None)).touch()
    assert file != run.output(None)
    del run
    gc.collect()
    assert not file.parent.exists()


def test_tables_are_frames_or_paths():
    assert source_of("~/a.csv", "orders") == Run().output("~/a.csv") == Path.home() / "a.csv"
    assert str(source_of(pd.DataFrame(), "orders")) == "orders"
    with pytest.raises(InvalidInput, match="orders: is a list"):
        source_of([{"id": 1}], "orders")
    with pytest.raises(InvalidInput, match=r"must end in \.csv"):
        Run().output("a.xlsx")


@pytest.mark.parametrize("names", ["a, 1,", ["a", 1], pd.Index(["a", 1]), np.array(["a", "1"])])
def test_names_come_in_any_form(names):
    assert names_of(names) == ["a", "1"]
