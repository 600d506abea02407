import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shunlu.errors import InvalidInput
from shunlu.matching.training import plain_table
from shunlu.tables import ReadOptions


@pytest.fixture
def write(tmp_path):
    def write(header, rows, name="table.csv"):
        (tmp_path / name).write_text("\n".join([header, *rows]))
        return tmp_path / name

    return write


def read_split(path, test=None, renames={}, date_order=None, **roles):  # noqa: B006
    reading = ReadOptions(renames=renames, date_order=date_order)
    return plain_table.read_split(path, plain_table.RankingColumns(reading=reading, **roles), test)


def five_groups(template):
    """Writes every group's negative and then its positive, so no group's rows are adjacent."""
    return [template.format(g=g, y=y, day=6 - g) for y in (0, 1) for g in range(1, 6)]


def first_features(split):
    return [part.features[:, 0].tolist() for part in split.parts().values()]


def test_groups_are_gathered_and_split_in_the_order_of_the_file(write):
    split, lines = read_split(write(",Group,Label,x", five_groups("0,q{day},{y},{g}{y}")))
    assert first_features(split) == [[10, 11, 20, 21, 30, 31], [40, 41], [50, 51]]
    assert lines == [
        "1 feature: x.",
        "Split by the order of the groups in the file:",
        "  training: 3 groups, 6 rows, 50.0% with label above 0",
        "  validation: 1 group, 2 rows, 50.0% with label above 0",
        "  test: 1 group, 2 rows, 50.0% with label above 0",
    ]


def test_with_times_the_latest_groups_are_the_test(write):
    rows = five_groups("{g},{y},0{day}/03/2024 10:0{y},{g},{g}{y},1")
    split, _ = read_split(
        write("query,label,at,slot,x,group", rows),
        time="at",
        position="slot",
        renames={"group": "query"},
        date_order="dmy",
    )
    assert first_features(split) == [[50, 51, 40, 41, 30, 31], [20, 21], [10, 11]]
    assert split.train.names == ("x", "group")
    assert split.train.positions.tolist() == [5, 5, 4, 4, 3, 3]


def test_a_test_file_shares_codes_but_not_groups(write):
    path = write("group,label,city,zone,x", five_groups("{g},{y},city{g},{y}07,0"))
    test = write("zone,city,label,group", ["107,city2,yes,1", "7,new,no,1", ",,0,1"], "test.csv")
    split, lines = read_split(path, test=test, features=["City", "zone"], categorical=["zone"])
    assert split.test.categorical == {"city", "zone"}
    assert first_features(split)[:2] == [[0, 0, 1, 1, 2, 2, 3, 3], [4, 4]]
    # The zones are 007, 107 and 7.
    assert_array_equal(split.test.features, [[1, 1], [5, 2], [np.nan, np.nan]])
    assert split.test.labels.tolist() == [True, False, False]
    assert "Categorical: city, zone." in lines
    with pytest.raises(InvalidInput, match=r"test\.csv has no column x"):
        read_split(path, test=test)


def test_bad_rows_are_set_aside_and_bad_cells_are_missing(write):
    bad = ["5,-1,1,0", "5,0.5,1,0", "5,31,1,0", "5,,1,0", ",1,1,0", "5,1,0,0", "5,1,1,0,9"]
    odd = ["5,3.0,1,oops", "5,0,1,NaN", "5,0,1,inf"]
    path = write("group,label,position,x", five_groups("{g},{y},1,2.5") + bad + odd)
    split, lines = read_split(path, position="position")
    assert lines[0] == "Set aside 7 of 20 rows of table.csv:"
    assert "x has 2 cells that are not numbers, such as 'oops'. They count as missing." in lines
    assert_array_equal(split.test.features[:, 0], [2.5, 2.5, np.nan, np.nan, np.nan])
    assert split.test.grades.tolist() == [0, 1, 3, 0, 0]


def test_a_position_among_the_features_is_pointed_out(write):
    _, lines = read_split(write("group,label,position", five_groups("{g},{y},1")))
    assert lines[1].startswith("position is used as a feature")


@pytest.mark.parametrize(
    ("header", "row", "options", "message"),
    [
        ("query,label,x", "{g},{y},1", {}, "no column group. Its columns are: query, label, x"),
        ("group,label", "{g},{y}", {}, "no columns to use as features"),
        ("group,label,x", "{g},{y},1", {"features": ["z"]}, "z is not among the features"),
        ("group,label,x", "{g},{y},1", {"features": ["label"]}, "label is not among the features"),
        ("group,label,x", "{g},{y},1", {"categorical": ["z"]}, "z is not among the features"),
        ("group,label,x", "{g},{y},1", {"group": "label"}, "must be different columns"),
        ("group,label,x", "{g},0,1", {}, "training set has only one class"),
        ("group,label,x", "1,{y},1", {}, "validation set has no rows"),
        ("group,label,x", "{g},good,1", {}, "(?s)no usable rows.*'good' is not yes, no or a grade"),
        ("group,label,x", "", {}, "no usable rows"),
    ],
)
def test_what_is_wrong_with_a_table_is_named(write, header, row, options, message):
    with pytest.raises(InvalidInput, match=message):
        read_split(write(header, five_groups(row)), **options)


def test_numbers_that_could_mean_thousands_do_not_become_categories(write):
    path = write("group,label,price", five_groups('{g},{y},"{g},20{y}"'))
    with pytest.raises(InvalidInput, match="price has numbers such as '1,200'"):
        read_split(path)
    assert read_split(path, categorical=["price"])[0].train.categorical == {"price"}
