"""Cells as numbers and booleans. A ValueError's text continues a sentence about the cell."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

_BLANKS = frozenset(("", "na", "n/a", "nan", "null", "none", r"\n"))
_EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"[-+]?(\d+|[1-9]\d?\d?([,\s']\d{3})+|(?=\.\d))(\.\d*)?([eE][-+]?\d\d?)?")
_GROUP_MARK = re.compile(r"[,\s']")
_ASCII_MARKS = str.maketrans("\u2212\uff0d\uff0e", "--.")  # The minus sign, and full-width forms.
_SWAP_MARKS = str.maketrans(".,", ",.")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def decimal_mark(columns: Sequence[Sequence[str]]) -> str:
    commas = [cell for cells in columns for cell in cells if "," in cell]
    points = sum("." in cell for cells in columns for cell in cells) if commas else 0
    return "," if is_decimal_comma(commas, points) else "."


def is_decimal_comma(commas: Sequence[str], point_count: int) -> bool:
    """Tells whether more numbers have a comma than a point, and some cannot mean thousands."""
    proofs = (c for c in commas if re.search(r"^[^,]*,\d+$", c) and not _EITHER_WAY.fullmatch(c))
    return len(commas) > point_count and any(proofs)


def parse_number(cell: str, mark: str) -> float:
    try:
        # Most numbers are plain already, and need no patterns.
        value = float(cell) if mark == "." and "_" not in cell else float(_plain(cell, mark))
    except ValueError:
        value = float(_plain(cell, mark))
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def parse_integer(cell: str, mark: str) -> int:
    if mark not in cell and _EITHER_WAY.fullmatch(cell):
        cell = cell[:-4] + cell[-3:]  # In a whole number, the other mark separates thousands.
    value = Decimal(cell if cell.isdecimal() else _plain(cell, mark))
    if not -(2**63) <= value < 2**64 or value != int(value):
        raise ValueError("is not a whole number that fits in 64 bits")
    return int(value)


def parse_boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise ValueError("is not true or false")
    return _BOOLEANS[cell.lower()]


def _plain(cell: str, mark: str) -> str:
    """Rewrites the number with a decimal point and no thousands separators."""
    cell = cell.translate(_ASCII_MARKS)
    if mark not in cell and _EITHER_WAY.fullmatch(cell):
        whole, rest = cell[:-4], cell[-3:]
        raise ValueError(f"could be {whole}{rest} or {whole}{mark}{rest}. Write the one you mean")
    readings = cell, cell.translate(_SWAP_MARKS)
    for reading in readings if mark == "." else reversed(readings):
        if _WITH_POINT.fullmatch(reading):
            return _GROUP_MARK.sub("", reading)
    raise ValueError("is not a number")
