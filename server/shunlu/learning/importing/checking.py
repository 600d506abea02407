"""Checks a converted model against the original, before anyone can serve it."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.decimals import as_written
from shunlu.learning.importing.sampling import sample_rows
from shunlu.learning.importing.source import Converted, ModelSource, Predict
from shunlu.learning.importing.training_table import unrounded_rows, with_training_table
from shunlu.learning.parity import ORDINARY_ROWS, TOLERANCE, edge_case_rows
from shunlu.models.runtime import Session

_TABLE_ROWS = 20_000
_MAX_EDGE_ROWS = 5_000
_ROUNDING, _MAX_DIFFERING_SHARE = 1e-3, 0.2


def checked(converted: Converted, source: ModelSource) -> ImportedModel:
    model = with_training_table(converted.model, source)
    rows = parity_rows(model, takes_extremes=converted.takes_extremes)
    scores = scores_of(model.graph, rows)
    if np.isfinite(scores).mean() < 0.5 and model.training_rows is not None:
        raise source.unsupported("gives no finite score for most rows of the table.")
    notes = list(model.notes)
    if not np.isfinite(scores).all():
        row = rows[np.flatnonzero(~np.isfinite(scores))[0]]
        example = ", ".join(f"{n}={x:.4g}" for n, x in zip(model.schema.names, row, strict=True))
        notes.append(f"It gives no finite score for some rows, such as {example:.200}.")
    if (original := converted.original) is None:
        return replace(model, notes=notes)
    if converted.edge_rows is not None:
        rows = np.concatenate([rows, converted.edge_rows.astype(np.float32)])
    error = compare(model.graph, rows, original(rows.astype(np.float64)), model.library)
    if model.training_rows is not None or converted.exported_from:
        notes += _rounding_notes(model, converted.exported_from or original, source)
    return replace(model, parity_error=error, notes=notes)


def parity_rows(model: ImportedModel, *, takes_extremes: bool) -> NDArray[np.float32]:
    """Returns sample rows, and rows with blanks, zeros and extremes, as a schema gives them."""
    schema, sample = model.schema, sample_rows(model, ORDINARY_ROWS)
    rows = np.nan_to_num(edge_case_rows(sample, schema.categorical), nan=np.nan)
    for at in schema.categorical:
        rows[~np.isin(rows[:, at], list(schema.codes[schema.names[at]].values())), at] = np.nan
    if not takes_extremes:
        odd = rows[len(sample) :]
        odd[np.abs(odd) >= 1e9] = np.nan
    return rows[: len(sample) + _MAX_EDGE_ROWS]


def scores_of(graph: onnx.ModelProto, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    session = Session("the imported graph", graph.SerializeToString())
    (scores,) = session.run(["score"], {"features": rows})
    if scores.shape != (len(rows),):
        raise InvalidInput("BAD_MODEL", "the model gives other than one score for each row.")
    return scores


def differences(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[np.float64]:
    """Returns errors relative to the score, or to the median score or 1 where those are larger.

    A large model that sums in float32 rounds a score near zero as coarsely as any other.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        is_finite = np.isfinite(theirs.astype(np.float32))
        unit = float(np.median(np.abs(theirs[is_finite]))) if is_finite.any() else 1
        errors = np.abs(ours - theirs) / np.maximum(max(1, unit), np.abs(theirs))
    return np.where(is_finite, np.nan_to_num(errors, nan=np.inf), 0)


def compare(
    graph: onnx.ModelProto, rows: NDArray[np.float32], theirs: NDArray[Any], library: str
) -> float:
    """Returns the largest difference. Raises if it is too large."""
    ours = scores_of(graph, rows)
    errors = differences(ours, theirs)
    if errors[worst := errors.argmax()] > TOLERANCE:
        message = (
            f"The converted model scores {ours[worst]:.7g} where the original from {library} "
            f"scores {theirs[worst]:.7g}, so it is not imported. The row is {rows[worst].tolist()}."
        )
        raise InvalidInput("EXPORT_MISMATCH", message[:600])
    return float(errors[worst])


def _rounding_notes(model: ImportedModel, original: Predict, source: ModelSource) -> list[str]:
    """Compares with the library on the user's own numbers, before any rounding to float32."""
    if model.training_rows is None:
        kind, rows = "sample rows", as_written(sample_rows(model, ORDINARY_ROWS).astype(np.float64))
    else:
        kind, rows = "rows of the table", unrounded_rows(model, source)[:_TABLE_ROWS]
    errors = differences(scores_of(model.graph, rows.astype(np.float32)), original(rows))
    if not (count := int((errors > TOLERANCE).sum())):
        return []
    found = (
        f"{count:,} of {len(rows):,} {kind} score differently in {model.library}, "
        f"by up to {errors.max():.2g}"
    )
    if (errors > _ROUNDING).mean() > _MAX_DIFFERING_SHARE:
        cause = "Its export is wrong, or its features need more digits than float32 has."
        raise InvalidInput("EXPORT_MISMATCH", f"{found}, so it is not imported. {cause}")
    return [f"{found}, since features are served in float32."]
