"""Turns a model's own categories into a schema's codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput

_MAX_OWN_CODE = 2**16

Category = str | int | float | bool


@dataclass(frozen=True)
class Categories:
    """A feature's categories, in the model's order, each with the code that we feed for it."""

    words: dict[str, int]
    codes: list[int]
    spellings: list[str]
    """Each distinct code has one of these."""

    @classmethod
    def of(
        cls,
        name: str,
        values: Sequence[Category],
        are_alike: Callable[[int, int], bool] = lambda first, second: False,
    ) -> "Categories":
        """`are_alike` tells, by position, whether the model treats two categories the same."""
        # A server supplies a feature such as the hour as a number, which is then its own code.
        are_codes = all(_is_whole(value) and 0 <= float(value) < _MAX_OWN_CODE for value in values)
        words, codes, first = dict[str, int](), list[int](), dict[str, int]()
        for at, value in enumerate(values):
            spellings = _spellings(value)
            earlier = first.setdefault(spellings[-1], at)
            if earlier != at and not are_alike(earlier, at):
                message = (
                    f"{name} has the categories {values[earlier]!r} and {value!r}, which the model "
                    "tells apart. Here categories match whatever their case and outer spaces, "
                    "so merge or rename the two and train again."
                )
                raise InvalidInput("UNSUPPORTED_MODEL", message)
            codes.append(int(value) if are_codes else earlier)
            words |= dict.fromkeys(spellings, codes[-1])
        written = (values[at] for at in first.values())
        return cls(words, codes, [x if isinstance(x, str) else _spellings(x)[-1] for x in written])

    def positions(self, codes: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns each code's position among the model's categories, or NaN for no category."""
        position = {code: at for at, code in reversed(list(enumerate(self.codes)))}
        return np.array([position.get(code, np.nan) for code in codes.tolist()], np.float64)


def _is_whole(value: Category) -> bool:
    return not isinstance(value, str) and float(value).is_integer()


def _spellings(value: Category) -> list[str]:
    """Lists how a cell may write the category, with the usual way last."""
    if isinstance(value, bool):
        return [str(int(value)), str(value).casefold()]
    if _is_whole(value):
        return [str(int(value))]
    return [str(value).strip().casefold()]
