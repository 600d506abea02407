"""An uplift model over a table of any length, in memory that does not grow with it."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.features.schema import Inputs, Unusable
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.models.repository import Version
from shunlu.tables import ReadOptions, Table
from shunlu.tables.chunks import read_chunks, writing_chunks
from shunlu.tables.summary import ProblemCounter
from shunlu.tasks import Tasks


class _Chunk(NamedTuple):
    inputs: Inputs
    decimal_mark: str
    set_aside: list[int]


def score_file(
    path: Path,
    version: Version,
    out: Path,
    reading: ReadOptions,
    tasks: Tasks,
    advance: Callable[[], None],
) -> list[str]:
    """Writes `out`, and returns the lines to show the user."""
    model = UpliftModel(version)
    waiting: deque[Table] = deque()

    def chunks() -> Iterator[_Chunk]:
        mark = ""
        for table in read_chunks(path, model.schema.names, reading):
            inputs = model.inputs_of(table)
            # The first chunk settles the decimal mark, since a short last one may hold no evidence.
            mark = mark or model.schema.decimal_mark(inputs)
            waiting.append(table)
            yield _Chunk(inputs, mark, list(table.problems))

    counter = ProblemCounter(path)
    unusable: dict[str, Unusable] = {}
    with writing_chunks(out) as writer:
        for columns, faults in tasks(_score, version)(chunks()):
            table = waiting.popleft()
            writer.add(table, columns)
            counter.add(table.row_numbers, table.problems)
            for name, more in faults.items():
                unusable[name] = unusable[name].joined(more) if name in unusable else more
            advance()
    notes = [unusable[name].note(name) for name in model.schema.names if name in unusable]
    wrote = f"Wrote {counter.row_count:,} rows to {out}, with {', '.join(columns)}."
    return [*counter.lines(), *notes, wrote]


def _score(
    version: Version, chunk: _Chunk
) -> tuple[dict[str, NDArray[np.float32]], dict[str, Unusable]]:
    model = UpliftModel(version)
    features, unusable = model.schema.read(chunk.inputs, chunk.decimal_mark)
    predicted = model.predict(features)
    added = {f"uplift_{arm}": predicted.uplift[:, at] for at, arm in enumerate(model.arms)}
    added[f"baseline_{model.outcome}"] = predicted.baseline
    if (rates := predicted.redemption) is not None:
        added |= {f"redemption_{arm}": rates[:, at] for at, arm in enumerate(model.arms)}
    for values in added.values():
        values[chunk.set_aside] = np.nan
    return {name: np.ascontiguousarray(each) for name, each in added.items()}, unusable
