"""What a command says about the rows that it set aside."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import ShunluError


def summarise_problems(
    path: Path, row_numbers: Sequence[int] | NDArray[np.int64], problems: Mapping[int, ShunluError]
) -> list[str]:
    """A total, then each reason with its first example, commonest first. No problems, no lines."""
    if not problems:
        return []
    by_reason = defaultdict(list)
    for index in sorted(problems):
        by_reason[problems[index].reason].append(index)
    lines = [f"Set aside {len(problems):,} of {len(row_numbers):,} rows of {path.name}:"]
    for reason, indices in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        example = f"{path.name}, row {row_numbers[indices[0]]}: {problems[indices[0]]}"
        lines.append(f"  {len(indices):,} {reason}, such as {example}")
    return lines
