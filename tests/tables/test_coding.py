import pytest

from shunlu.tables import Column, read_table, write_table


@pytest.mark.parametrize("second_b", ["b", " b", "b ", "\u00a0b", "b\u3000"])
def test_cells_are_trimmed_and_numbered_in_order_of_first_appearance(tmp_path, second_b):
    write_table(
        path := tmp_path / "ids.parquet", {"id": ["b", "a", second_b, None, "a"], "n": [1] * 5}
    )
    table = read_table(path, [Column("id", "text", required=False)], timezone="UTC")
    codes, cells = table.coded("id")
    assert cells == ["b", "a", ""]
    assert codes.tolist() == table.codes("id").tolist() == [0, 1, 0, 2, 1]
