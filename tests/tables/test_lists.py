import pytest

from shunlu.tables.lists import parse_list


@pytest.mark.parametrize(
    "cell",
    ["a 1,b", "a 1; b;", "a 1|b", '["a 1","b"]', "[a 1, b]", "['a 1' 'b']", '{"a 1",b}'],
)
def test_a_list_reads_the_same_however_it_is_written(cell):
    assert parse_list(cell) == ("a 1", "b")


@pytest.mark.parametrize("cell", ["", "[]", "{}"])
def test_an_empty_list_has_no_items(cell):
    assert parse_list(cell) == ()


@pytest.mark.parametrize("id", ["o'neil", "{6B29FC40-CA47-1067-B31D-00DD010662DA}"])
def test_an_id_is_kept_as_written(id):
    assert parse_list(id) == parse_list(f'["{id}"]') == (id,)
