"""Parses a cell that holds a list, as typed or as a program has exported it."""

import re

# Upper-case hex in braces is one GUID, and not a PostgreSQL array.
_ARRAY = re.compile(r"\[.*\]|\{(?![0-9A-F-]{36}\}).*\}", re.DOTALL)
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^,;|\s][^,;|]*)""")


def parse_list(cell: str, separators: str = ",;|") -> tuple[str, ...]:
    """Reads items between separators, or an array of JSON, Parquet, NumPy or PostgreSQL."""
    if _ARRAY.fullmatch(cell):
        items = ["".join(groups) for groups in _ITEM.findall(cell[1:-1])]
    else:
        items = re.split(f"[{separators}]", cell)
    return tuple(filter(None, map(str.strip, items)))
