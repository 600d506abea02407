"""Tables of live speeds."""

import gzip

import duckdb
import pytest

from shunlu.errors import InvalidInput
from shunlu.roads.way_speeds import read_speed_table
from shunlu.tables import ReadOptions

BIG = 2**53 + 1
ROWS = [(BIG, 2, 30.5), (2, 3, 0)]


def read(tmp_path, content, **options):
    path = tmp_path / "speeds"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_speed_table(path, ReadOptions(**options))


def rows_of(speeds):
    return [(*(ids[row] for ids in speeds.ids), speeds.speeds_kmh[row]) for row in speeds.rows]


@pytest.mark.parametrize(
    "content",
    [
        f"{BIG},2,30.5\n2,3,0\n",
        f"{BIG},2,30.5,8.4\r\n2,3,0,\r\n",
        f"{BIG},2,30.5,,jam, by the way, kmh\n2,3,0\n",
        f"{BIG},2,30.5\n2,3,0,1.5,road works\n",
        f"# from,to,speed\n{BIG},2,30.5\n\n# closed\n2,3,0",
        f"Speeds at noon;;\n{BIG};2;30,5\n2;3;0\n",
        f"{BIG}\t2\t30.5\n2\t3\t0\n".encode("utf-16"),
        gzip.compress(f"\ufeff{BIG},2,30.5\n2,3,0\n".encode(), mtime=0),
        f"from_osm_node,to_osm_node,speed_kmh\n{BIG},2,30.5\n2,3,0\n",
        f"from_osm_node,to_osm_node,speed_kmh\n{BIG},2,30.5,8.4\n2,3,0,,closed, all day\n",
        f"speed,To,From,rate\n30.5,2,{BIG},1\n0,3,2,1\n",
        f"osm_way_id,osm_start_node_id,osm_end_node_id,kph\n7,{BIG},2,30.5\n7,2,3,0\n",
        f'{{"from": {BIG}, "to": 2, "kmh": 30.5}}\n{{"from": 2, "to": 3, "kmh": 0}}\n',
    ],
)
def test_node_pairs_are_read_with_or_without_a_header(tmp_path, content):
    speeds = read(tmp_path, content)
    assert (rows_of(speeds), speeds.table.summary()) == (ROWS, [])


@pytest.mark.parametrize("content", ["1,2\n2,3\n", "1,2,30\n2,3,0\n", "from,to\n1,2\n2,3\n"])
def test_pairs_to_clear_need_no_speeds(tmp_path, content):
    (tmp_path / "pairs").write_text(content)
    speeds = read_speed_table(tmp_path / "pairs", ReadOptions(), needs_speeds=False)
    assert (speeds.ids, speeds.rows) == ([[1, 2], [2, 3]], [0, 1])


def test_parquet_keeps_large_ids(tmp_path):
    rows = duckdb.sql(f"FROM (VALUES {ROWS[0]}, {ROWS[1]}) t(from_node_id, to_node_id, speed_kmh)")
    rows.write_parquet(str(tmp_path / "speeds"))
    assert rows_of(read(tmp_path, None)) == ROWS


def test_ways_have_directions(tmp_path):
    speeds = read(tmp_path, f"way_id,kmh,direction\n{BIG},9,Backward\n2,0,\n3,9,up\n{2**63},9,\n")
    assert rows_of(speeds) == [(BIG, 9), (2, 0)]
    assert speeds.directions[:2] == [(1,), (0, 1)]
    assert [error.field for error in speeds.table.problems.values()] == ["way_id", "direction"]


@pytest.mark.parametrize("first_row", ["1,2,", "1,x,30", "1,2,fast"])
def test_a_bad_first_row_is_not_taken_for_a_header(tmp_path, first_row):
    speeds = read(tmp_path, f"{first_row}\n2,3,0\n")
    assert rows_of(speeds) == [(2, 3, 0)]
    assert "speeds, row 1: " in speeds.table.summary()[1]


def test_an_unknown_header_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(InvalidInput, match="Its columns are: v, b, a"):
        read(tmp_path, "v,b,a\n30,2,1\n")
    renames = {"from_osm_node": "a", "to_osm_node": "b", "speed_kmh": "v"}
    assert rows_of(read(tmp_path, None, renames=renames)) == [(1, 2, 30)]
