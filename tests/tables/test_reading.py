import gzip

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, place_columns, read_table, write_table
from tests.real_data import real_data

COLUMNS = (
    Column("order_id", "text", required=False, synonyms=("request_id", "id")),
    *place_columns("pickup", "origin", "o"),
    Column("seats", "integer", required=False),
)
CLEAN = "order_id,pickup_lat,pickup_lng\n007,40.75,-73.5\n12e3,41,-74.25\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="orders.csv", columns=COLUMNS, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns, timezone="UTC", **options)

    return read


SPELLINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes and spaces": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": "Orders for Friday,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n \n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes": CLEAN.replace("007,40.75,", '"007", "40.75" ,'),
    "header in words": CLEAN.replace("order_id,pickup_lat", "Order ID,PICKUP-LAT"),
    "synonyms": CLEAN.replace("order_id,pickup_lat,pickup_lng", "id,latitude_origin,o_lon"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    table = read(content)
    assert table.texts("order_id") == ["007", "12e3"]
    assert table.numbers("pickup_lat").tolist() == [40.75, 41]
    assert table.numbers("pickup_lng").tolist() == [-73.5, -74.25]
    assert not table.problems


def test_an_absent_column_is_blank(read):
    table = read("pickup_lat,pickup_lng\n1,2\n")
    assert not table.has("seats")
    assert (table.texts("order_id"), table.integers("seats")) == ([""], [None])
    assert np.isnan(table.numbers("seats")).all()


def test_a_header_alone_is_a_table_without_rows(read):
    table = read("pickup_lat,pickup_lng\n")
    assert len(table) == 0
    assert table.numbers("pickup_lat").shape == (0,)


def test_our_name_wins_and_then_the_earlier_synonym(read):
    table = read("id,request_id,o_lat,pickup_lat,o_lng\na,b,1,2,3\n")
    assert (table.texts("order_id"), table.numbers("pickup_lat")[0]) == (["b"], 2)


def test_a_renamed_column_is_no_longer_a_synonym(read):
    renames = {"seats": "id", "pickup_lat": "纬度", "trip_id": "of another file"}
    table = read("id,纬度,o_lng\n3,1,2\n", renames=renames)
    assert table.integers("seats") == [3]
    assert not table.has("order_id")


def test_bad_rows_cost_only_themselves(read):
    table = read(
        "Friday\n"
        "order_id,pickup_lat,pickup_lng,seats\n"
        "a,1,2\n"  # Row 3: only the optional field is missing.
        "b,1\n"
        "\n"
        "c,1,5,2,1\n"  # Row 6.
        '"d,1,2,1\n'
        "e,north,2,1\n"
        '"f\nf",1,2,1\n'  # Two lines, but one row in a spreadsheet.
        "g,1,2,1\n"
    )
    assert table.row_numbers.tolist() == [3, 4, 6, 7, 8, 9, 10]
    assert {index: (p.reason, p.field) for index, p in table.problems.items()} == {
        1: ("MISSING_VALUE", "pickup_lng"),
        2: ("EXTRA_FIELDS", ""),
        3: ("MISSING_VALUE", "pickup_lat"),
        4: ("BAD_VALUE", "pickup_lat"),
    }
    np.testing.assert_equal(table.numbers("pickup_lat"), [1, 1, np.nan, np.nan, np.nan, 1, 1])


def test_the_summary_counts_by_reason(read):
    table = read("pickup_lat,pickup_lng\n,1\nx,1\ny,1\n1,1\n")
    assert table.summary() == [
        "Set aside 3 of 4 rows of orders.csv:",
        "  2 BAD_VALUE, such as orders.csv, row 3: pickup_lat: 'x' is not a number.",
        "  1 MISSING_VALUE, such as orders.csv, row 2: pickup_lat: the value is missing.",
    ]
    assert read("pickup_lat,pickup_lng\n1,1\n").summary() == []


REFUSALS = {
    "is empty": "\n\n",
    "not UTF-8": bytes(range(256)),
    "cut short": gzip.compress(CLEAN.encode(), mtime=0)[:-12],
    "damaged": b"PAR1 and no more",
    "more than one column pickup_lat": "pickup_lat,pickup_lat,pickup_lng\n",
    "no column pickup_lat, pickup_lng.* y, x.*--column OURS=THEIRS": "Title\ny;x\n1,5;2,5\n",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_unusable_file_is_named_with_the_cause(read, message):
    with pytest.raises(InvalidInput, match=rf"orders\.csv .*{message}"):
        read(REFUSALS[message])


def test_wrong_arguments_are_named(read, tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.csv cannot be read"):
        read_table(tmp_path / "absent.csv", COLUMNS, timezone="UTC")
    with pytest.raises(InvalidInput, match="--timezone: 'New York'"):
        read_table(tmp_path / "absent.csv", COLUMNS, timezone="New York")
    with pytest.raises(InvalidInput, match="no column people"):
        read(CLEAN, renames={"seats": "people"})


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_names_are_neither_patterns_nor_sql(tmp_path, suffix):
    name = 'it\'s "a.b"; --'
    path = tmp_path / "day=1" / f"o'[1]*{suffix}"
    write_table(path, {name: ["mine"]})
    write_table(path.with_stem("o'1"), {name: ["the pattern's"]})
    assert read_table(path, [Column(name, "text")], timezone="UTC").texts(name) == ["mine"]


def test_real_taxi_trips():
    columns = (*COLUMNS, Column("pickup_time", "time"))
    path = real_data("nyc/trips_2013-03-01_am.csv.gz")
    table = read_table(path, columns, timezone="America/New_York")
    assert (len(table), table.problems) == (24_513, {})
    # 08:37:51 in New York is 13:37:51 UTC, and that day began at 1,362,096,000.
    assert table.numbers("pickup_time")[0] == 1_362_096_000 + 13 * 3600 + 37 * 60 + 51


def test_real_ids_of_19_digits():
    path = real_data("porto/trips_2013-07-01.csv.gz")
    table = read_table(path, [Column("trip_id", "integer")], timezone="Europe/Lisbon")
    assert (len(table), table.integers("trip_id")[0]) == (4_723, 1372636858620000589)
