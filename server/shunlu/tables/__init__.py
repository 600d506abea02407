"""The one reader and writer of tables."""

from shunlu.tables.columns import Column, place_columns
from shunlu.tables.frames import Frame, TableSource
from shunlu.tables.options import ReadOptions
from shunlu.tables.rows import Rows, read_rows
from shunlu.tables.source import Source, read_file, read_table
from shunlu.tables.table import Table
from shunlu.tables.times import DateOrder
from shunlu.tables.writing import check_output, write_table

__all__ = [
    "Column",
    "DateOrder",
    "Frame",
    "ReadOptions",
    "Rows",
    "Source",
    "Table",
    "TableSource",
    "check_output",
    "place_columns",
    "read_file",
    "read_rows",
    "read_table",
    "write_table",
]
