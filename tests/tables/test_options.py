"""The columns that a model remembers."""

import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, ReadOptions, read_file


@pytest.fixture
def price_in(tmp_path):
    def read(text, remembered, renames=()):
        (tmp_path / "t.csv").write_text(text)
        options = ReadOptions(renames=dict(renames), remembered=remembered)
        columns = [Column("price", "number", synonyms=("cost",))]
        return read_file(tmp_path / "t.csv", "orders", columns, options).numbers("price")[0]

    return read


@pytest.mark.parametrize(
    ("remembered", "renames", "price"),
    [
        ({"price": "order_total"}, {}, 3),
        ({"price": "absent"}, {}, 1),
        ({"orders.price": "order_total", "price": "cost"}, {}, 3),
        ({"trips.price": "order_total"}, {}, 1),
        ({"orders.price": "order_total"}, {"price": "cost"}, 2),
        ({"outcome": "cost"}, {}, 1),
    ],
)
def test_a_flag_beats_a_remembered_column_which_beats_our_name(
    price_in, remembered, renames, price
):
    assert price_in("price,cost,Order Total\n1,2,3\n", remembered, renames) == price


def test_a_remembered_column_finds_the_header_under_a_title(price_in):
    assert price_in("Orders of May,\nid,total\n7,3\n", {"price": "total"}) == 3


def test_a_missing_column_is_not_blamed_on_a_flag_that_was_never_given(price_in):
    with pytest.raises(InvalidInput, match=r"has no column price\. Its columns are: id, fee"):
        price_in("id,fee\n7,3\n", {"price": "total"})
