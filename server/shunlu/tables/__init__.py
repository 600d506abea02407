"""The one reader and writer of tables: CSV, gzipped CSV and Parquet."""

from shunlu.tables.columns import Column, place_columns
from shunlu.tables.header import other_columns
from shunlu.tables.summary import summarise_problems
from shunlu.tables.table import Table, read_table
from shunlu.tables.times import DateOrder
from shunlu.tables.writing import check_output, write_table

__all__ = [
    "Column",
    "DateOrder",
    "Table",
    "check_output",
    "other_columns",
    "place_columns",
    "read_table",
    "summarise_problems",
    "write_table",
]
