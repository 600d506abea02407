"""The log of which shown orders drivers accepted: one row for each, in LOGS/choices.parquet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.matching.features import MEASURED, FitRows
from shunlu.tables import Column, read_table, summarise_problems, write_table
from shunlu_kernels.earth import Floats

FORMAT_VERSION = 1
FILE_NAME = "choices.parquet"

_COLUMNS = (
    Column("request_id", "text"),
    Column("time", "time"),
    Column("accepted", "boolean"),
    Column("simulated", "boolean", required=False),
    Column("format_version", "integer", required=False),
    *(Column(name, "number", required=name != "overlap") for name in MEASURED),
)


class Screen(NamedTuple):
    request_id: str
    time_s: float
    shown: FitRows
    accepted: NDArray[np.bool_]


@dataclass(frozen=True)
class Choices:
    request_ids: NDArray[np.str_]
    times_s: Floats
    fits: FitRows
    accepted: NDArray[np.bool_]
    simulated: bool
    set_aside: list[str]


def write_choices(logs: Path, screens: Sequence[Screen], *, simulated: bool) -> int:
    sizes = [len(screen.shown) for screen in screens]
    if not any(sizes):
        raise InvalidInput("NO_ROWS", "No order fits any trip on these roads.")
    fits = np.concatenate([screen.shown for screen in screens])
    write_table(
        logs / FILE_NAME,
        {
            "request_id": [screen.request_id for screen in screens for _ in screen.accepted],
            "time": np.repeat([screen.time_s for screen in screens], sizes).astype("datetime64[s]"),
            "accepted": np.concatenate([screen.accepted for screen in screens]),
            **{name: fits[name] for name in MEASURED},
            "simulated": np.full(len(fits), simulated),
            "format_version": np.full(len(fits), FORMAT_VERSION),
        },
    )
    return len(fits)


def read_choices(logs: Path) -> Choices:
    """`logs` is the folder, or a table with the same columns."""
    table = read_table(logs / FILE_NAME if logs.is_dir() else logs, _COLUMNS, timezone="UTC")
    if (table.numbers("format_version") > FORMAT_VERSION).any():
        raise InvalidInput("BAD_FILE", f"{table.path} needs a newer shunlu.")
    usable = np.setdiff1d(np.arange(len(table)), list(table.problems))
    fits = np.empty(len(usable), [(name, np.float32) for name in MEASURED])
    for name in MEASURED:
        fits[name] = table.numbers(name)[usable]
    return Choices(
        np.array(table.texts("request_id"), str)[usable],
        table.numbers("time")[usable],
        fits,
        table.numbers("accepted")[usable] == 1,
        simulated=bool((table.numbers("simulated") == 1).any()),
        set_aside=summarise_problems(table.path, table.row_numbers, table.problems),
    )
