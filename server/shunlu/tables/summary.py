"""What a command says about the rows that it set aside."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import ShunluError
from shunlu.plain_text import printable
from shunlu.tables.frames import TableSource

RowNumbers = Sequence[int] | NDArray[np.int64]


class ProblemCounter:
    """Counts the rows of a file that are set aside, which may come a chunk at a time."""

    def __init__(self, path: TableSource) -> None:
        self.row_count = 0
        self._name = path.name
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, row_numbers: RowNumbers, problems: Mapping[int, ShunluError]) -> None:
        self.row_count += len(row_numbers)
        for index in sorted(problems):
            problem = problems[index]
            self._counts[problem.reason] += 1
            if problem.reason not in self._examples:
                self._examples[problem.reason] = printable(f"row {row_numbers[index]}: {problem}")

    def lines(self) -> list[str]:
        """Returns a total, then each reason with its first example, commonest first."""
        if not self._counts:
            return []
        lines = [f"Set aside {self._counts.total():,} of {self.row_count:,} rows of {self._name}:"]
        for reason, count in self._counts.most_common():
            lines.append(f"  {count:,} {reason}, such as {self._name}, {self._examples[reason]}")
        return lines
