"""The levels of a subsidy: their amounts and their order."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.trial import Floats
from shunlu.tables.numbers import decimal_mark, parse_number


def arm_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def amounts_of(names: Sequence[str]) -> list[float | None]:
    """Parses each name as a number, or as None if it is not one."""
    mark = decimal_mark([names])

    def amount(name: str) -> float | None:
        with suppress(ValueError):
            return parse_number(name, mark)
        return None

    return [amount(name) for name in names]


def keys_of(names: Sequence[str]) -> list[float | str]:
    """Returns keys that are equal for two spellings of a level: 2 and 2.00, or Big and big."""
    amounts = zip(names, amounts_of(names), strict=True)
    return [arm_key(name) if amount is None else amount for name, amount in amounts]


def doses_of(names: Sequence[str]) -> Floats:
    """Returns [levels, steps]: how much of each step up from control a level includes.

    Control is the first name. A model that is monotone in every step is monotone in the subsidy.
    Amounts are thermometer-coded, with steps that sum to 1. Named offers have no order, so each is
    one step from control.
    """
    control, *others = amounts_of(names)
    if None in others:
        return np.eye(len(names))[:, 1:]
    amounts = np.array([control or 0.0, *others], np.float64)
    order = np.argsort(amounts, kind="stable")
    gaps = np.diff(amounts[order])
    if order[0]:
        message = f"must be the lowest level, and {names[order[0]]!r} is below {names[0]!r}."
        raise InvalidInput("BAD_LEVELS", message, "--control")
    if not gaps.all():
        first, second = (names[at] for at in order[gaps.argmin() :][:2])
        message = f"The levels {first!r} and {second!r} are the same amount. Write it one way."
        raise InvalidInput("BAD_LEVELS", message)
    return np.asarray((amounts[:, None] >= amounts[order[1:]]) * gaps / gaps.sum())
