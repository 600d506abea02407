"""Files as people export them."""

import json
import zipfile

import duckdb
import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, ReadOptions, Source, place_columns, read_file, write_table
from shunlu.tables.chunks import read_chunks
from shunlu.tables.times import parse_time
from shunlu.zones import time_zone

COLUMNS = [Column("user_id", "text"), Column("gain", "number")]
CHINESE = "user_id,coupon,gain\n张三,满20减5,0.5\n007,满30减8,2\n"
AT = Column("at", "time")


def read(path, columns=COLUMNS, **options):
    return read_file(path, "", columns, ReadOptions(**options))


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def assert_users(path, **options):
    table = read(path, **options)
    assert (table.texts("user_id"), table.numbers("gain").tolist()) == (["张三", "007"], [0.5, 2])
    chunks = read_chunks(path, ["user_id"], ReadOptions())
    assert [id for chunk in chunks for id in chunk.texts("user_id")] == ["张三", "007"]


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "gb18030"), ("utf-16", "utf-16")])
def test_another_encoding_is_read_and_named(tmp_path, encoding, name):
    notes = []
    assert_users(written(tmp_path / "u.csv", CHINESE, encoding), notify=notes.append)
    assert notes == [f"u.csv is not UTF-8. It was read as {name}; --encoding changes that."]


def test_the_flag_overrides_the_detection(tmp_path):
    path = written(tmp_path / "u.csv", "user_id,gain\nЮлия,1\n", "cp1251")
    assert read(path, encoding="cp1251").texts("user_id") == ["Юлия"]
    for encoding, message in [("utf-8", "is not utf-8 text"), ("klingon", "is not an encoding")]:
        with pytest.raises(InvalidInput, match=message):
            read(path, encoding=encoding)


def test_json_lines_keep_ids_and_offsets(tmp_path):
    lines = '{"user_id":"张三","gain":0.5}\n{"gain":2,"user_id":"007"}\n'
    assert_users(written(tmp_path / "u.jsonl", lines))
    line = '{"user_id":18446744073709551617,"at":"1970-01-01T08:01:00+08:00"}\n'
    table = read(written(tmp_path / "u.jsonl", line), [COLUMNS[0], AT], timezone="Asia/Tokyo")
    assert (table.texts("user_id"), table.numbers("at")[0]) == (["18446744073709551617"], 60)
    with pytest.raises(InvalidInput, match=r"not valid JSON Lines.* near line [34]"):
        read(written(tmp_path / "u.jsonl", lines + '{"gain":'))


def test_json_lines_may_start_with_a_byte_order_mark(tmp_path):
    lines = '{"user_id":"张三","gain":0.5}\n{"gain":2,"user_id":"007"}\n'
    assert_users(written(tmp_path / "u.jsonl", lines, "utf-8-sig"))


@pytest.mark.parametrize("keys", [lambda row: range(300), lambda row: [row]], ids=["many", "rare"])
def test_json_lines_may_have_many_or_rare_keys(tmp_path, keys):
    rows = ({"gain": row} | {f"f{key}": 1 for key in keys(row)} for row in range(40))
    path = written(tmp_path / "u.jsonl", "\n".join(map(json.dumps, rows)))
    assert read(path, COLUMNS[1:]).numbers("gain").tolist() == list(range(40))


def test_a_stray_zero_byte_is_no_other_encoding(tmp_path):
    notes = []
    table = read(written(tmp_path / "u.csv", "user_id,gain\na\0,1\nb,2\n"), notify=notes.append)
    assert (table.numbers("gain").tolist(), notes) == ([1, 2], [])


def test_decimal_commas_in_text_do_not_change_stored_numbers(tmp_path):
    path = tmp_path / "o.parquet"
    duckdb.execute(f"COPY (SELECT '1,5' AS gain, 2::DECIMAL(9, 3) AS seats) TO '{path}'")
    table = read(path, [COLUMNS[1], Column("seats", "integer")])
    assert (table.numbers("gain").tolist(), table.integers("seats")) == ([1.5], [2])


def test_a_folder_of_parts_is_one_table(tmp_path):
    write_table(tmp_path / "city=01/part-0.parquet", {"user_id": ["张三"], "gain": [0.5]})
    write_table(tmp_path / "city=02/part-0.parquet", {"gain": [2], "user_id": ["007"]})
    (tmp_path / "_SUCCESS").touch()
    assert_users(tmp_path)
    assert read(tmp_path, [Column("city", "text")]).texts("city") == ["01", "02"]
    written(tmp_path / "more.csv", CHINESE)
    with pytest.raises(InvalidInput, match=r"more\.csv in it is not Parquet"):
        read(tmp_path)


def workbook(path, *sheets):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    ids = range(len(sheets))
    listed = "".join(f'<sheet name="s{i}" r:id="r{i}"/>' for i in ids)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationship Id="{}" Type="' + kind + '/{}" Target="{}"/>'
    links = "".join(link.format(f"r{i}", "worksheet", f"worksheets/{i}.xml") for i in ids)
    root = link.format("r", "officeDocument", "xl/workbook.xml")
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for i, rows in enumerate(sheets):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{i}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return path


def test_a_workbook_is_read_if_one_sheet_is_filled(tmp_path):
    path, rows = tmp_path / "u.xlsx", [["Title"], ["user_id", "gain"], ["张三", 0.5], ["007", 2]]
    assert_users(workbook(path, [], rows))
    table = read(workbook(path, [*rows[:2], [14, 1]]))
    assert (table.texts("user_id"), table.row_numbers.tolist()) == (["14"], [3])
    with pytest.raises(InvalidInput, match="several sheets: s0, s1"):
        read(workbook(path, rows, rows))


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    notes, glossary = [], [["user_id", "who"], ["gain", "more orders"]]
    path = workbook(tmp_path / "u.xlsx", glossary, [["User ID", "gain"], ["007", 2]])
    assert read(path, notify=notes.append).texts("user_id") == ["007"]
    assert notes == ["u.xlsx has several sheets. Only s1 was read."]


def test_int96_times_are_utc(tmp_path):
    path = tmp_path / "spark.parquet"
    duckdb.execute(
        f"""COPY (SELECT TIMESTAMP '1970-01-01 00:01:00' AS "at")
        TO '{path}' (WRITE_TIMESTAMP_AS_INT96 true)"""
    )
    assert read(path, [AT], timezone="America/New_York").numbers("at").tolist() == [60]


def test_a_place_may_be_a_wkt_point(tmp_path):
    text = "id,Origin\n1,POINT (120.16 30.25)\n2,SRID=4326;POINT(120 30)\n3,SRID=3857;POINT(1 2)\n"
    columns = place_columns("pickup", "origin")
    source = Source(written(tmp_path / "p.csv", text), "", columns, ReadOptions())
    table = source.read(columns)
    np.testing.assert_equal(table.numbers("pickup_lat"), [30.25, 30, np.nan])
    np.testing.assert_equal(table.numbers("pickup_lng"), [120.16, 120, np.nan])
    assert source.infer_timezone(*columns) == "Asia/Shanghai"


def test_unread_columns_are_named(tmp_path):
    table = read(written(tmp_path / "u.csv", CHINESE))
    assert table.left_out() == ["Columns of u.csv that are left out: coupon."]


def test_full_width_numbers(tmp_path):
    path = written(tmp_path / "u.csv", "user_id,gain\na,\uff0d\uff14\uff0e\uff15\n")
    assert read(path).numbers("gain").tolist() == [-4.5]


def test_zone_ids_are_no_places(tmp_path):
    path = written(tmp_path / "t.csv", "fare,PULocationID\n1,132\n")
    with pytest.raises(InvalidInput, match=r"no coordinates, only zones .*\(PULocationID\)"):
        read(path, place_columns("pickup"))


def test_whole_numbers_may_separate_thousands_and_nan_is_blank(tmp_path):
    path = written(tmp_path / "o.csv", 'price\n"1,250"\n900\nNaN\n')
    table = read(path, [Column("price", "integer", required=False)])
    assert (table.integers("price"), table.problems) == ([1250, 900, None], {})


@pytest.mark.parametrize("zone", ["America/New_York", "America/Havana", "Australia/Lord_Howe"])
def test_times_are_cast_as_they_are_parsed(tmp_path, zone):
    def parsed(cell):
        try:
            return parse_time(cell, time_zone(zone), None)
        except ValueError:
            return np.nan

    year = np.arange("2026-01-01T00:00", "2027-01-01T00:00", 25, "datetime64[m]").astype(str)
    cells = [*year, "2026-02-30 08:00", "2026-03-01 08:00:00.25", "2026-03-01 08:00:00-03"]
    cells += [f"2026-03-01 08:00:00{offset}" for offset in ("+05:30", "-03:30", "-00:30", "+99")]
    table = read(written(tmp_path / "t.csv", "\n".join(["at", *cells])), [AT], timezone=zone)
    np.testing.assert_equal(table.numbers("at"), list(map(parsed, cells)))
