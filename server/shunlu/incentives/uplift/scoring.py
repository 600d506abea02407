"""An uplift model over a table of any length, in memory that does not grow with it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.features.schema import Inputs, Unusable
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.models.input_checks import SAMPLE_ROWS
from shunlu.models.repository import Version
from shunlu.tables import ReadOptions, Table, TableSource
from shunlu.tables.chunks import read_chunks, writing_chunks
from shunlu.tables.summary import ProblemCounter
from shunlu.tasks import Tasks

_SAMPLED_CELLS = 2_000_000


class _Chunk(NamedTuple):
    inputs: Inputs
    decimal_mark: str
    set_aside: list[int]


class _Scored(NamedTuple):
    added: dict[str, NDArray[np.float32]]
    unusable: dict[str, Unusable]
    features: NDArray[np.float32]  # Those of the rows that were not set aside.


class ScoredFile(NamedTuple):
    row_count: int
    added: list[str]
    notes: list[str]


class _Sample:
    """Keeps evenly spaced rows of a stream. One chunk would not do, as a file may be sorted."""

    def __init__(self, width: int) -> None:
        self.rows = np.empty((0, width), np.float32)
        self._most = min(SAMPLE_ROWS, _SAMPLED_CELLS // width)
        self._seen, self._step = 0, 1

    def add(self, rows: NDArray[np.float32]) -> None:
        self.rows = np.concatenate([self.rows, rows[-self._seen % self._step :: self._step]])
        self._seen += len(rows)
        while len(self.rows) > self._most:
            self.rows, self._step = self.rows[::2], 2 * self._step


def score_file(
    path: TableSource,
    version: Version,
    out: Path,
    reading: ReadOptions,
    tasks: Tasks,
    advance: Callable[[], None],
    *,
    doses: Sequence[str] = (),
    skip_checks: bool = False,
) -> ScoredFile:
    """Writes `out`, unless the table differs from the model's training set."""
    model = UpliftModel(version).at_doses(doses, "--doses")
    waiting: deque[Table] = deque()

    def chunks() -> Iterator[_Chunk]:
        mark = ""
        for table in read_chunks(path, model.schema.names, reading):
            inputs = model.inputs_of(table, skip_checks=skip_checks)
            # The first chunk settles the decimal mark, since a short last one may hold no evidence.
            mark = mark or model.schema.decimal_mark(inputs)
            waiting.append(table)
            yield _Chunk(inputs, mark, list(table.problems))

    counter, sample = ProblemCounter(path), _Sample(len(model.schema.names))
    unusable: dict[str, Unusable] = {}
    with writing_chunks(out) as writer:
        for scored in tasks(_score, (version, doses))(chunks()):
            table = waiting.popleft()
            writer.add(table, scored.added)
            counter.add(table.row_numbers, table.problems)
            sample.add(scored.features)
            for name, more in scored.unusable.items():
                unusable[name] = unusable[name].joined(more) if name in unusable else more
            advance()
        checked = model.check(sample.rows, path, skip_checks=skip_checks)
    notes = [*counter.lines(), *model.absence_notes(table), *checked]
    notes += [unusable[name].note(name) for name in model.schema.names if name in unusable]
    return ScoredFile(counter.row_count, list(scored.added), notes)


def _score(shared: tuple[Version, Sequence[str]], chunk: _Chunk) -> _Scored:
    version, doses = shared
    model = UpliftModel(version).at_doses(doses, "--doses")
    features, unusable = model.schema.read(chunk.inputs, chunk.decimal_mark)
    predicted = model.predict(features)
    added = {f"uplift_{arm}": predicted.uplift[:, at] for at, arm in enumerate(model.arms)}
    added[f"baseline_{model.outcome}"] = predicted.baseline
    if (rates := predicted.redemption) is not None:
        added |= {f"redemption_{arm}": rates[:, at] for at, arm in enumerate(model.arms)}
    for values in added.values():
        values[chunk.set_aside] = np.nan
    added = {name: np.ascontiguousarray(each) for name, each in added.items()}
    return _Scored(added, unusable, np.delete(features, chunk.set_aside, axis=0))
