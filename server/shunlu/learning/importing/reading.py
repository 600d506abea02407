"""Tells a model's format by its content, converts it, and checks it against the original."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.lightgbm_file import read_lightgbm
from shunlu.learning.importing.sampling import sample_rows
from shunlu.learning.importing.source import Converted, ModelSource, ReadCells
from shunlu.learning.importing.xgboost_file import read_xgboost
from shunlu.learning.parity import ORDINARY_ROWS, check_parity, edge_case_rows
from shunlu.limits import check_at_most

MAX_BYTES = 256 * 2**20

_EXPORTS = (
    "Save it with LightGBM's or XGBoost's save_model, or export it to ONNX with skl2onnx.to_onnx "
    "or torch.onnx.export. In Python, shunlu.api.import_model also takes the fitted model itself."
)
_READERS: dict[bytes, Callable[[bytes, ModelSource], Converted]] = {
    rb"(\xef\xbb\xbf)?tree\r?\n": read_lightgbm,
    rb"\{": read_xgboost,
}
_REFUSALS = {
    rb"\x80[\x02-\x05]|c(copy_reg|sklearn|numpy)|\([dl]p0": (
        "is a pickle, as pickle, joblib and torch.save write. It is never loaded, since loading "
        f"one can run any code. {_EXPORTS}"
    ),
    rb"PK\x03\x04": (
        "is a zip archive, as torch.save, Keras and skops write. It is never loaded, since it may "
        f"hold a pickle. {_EXPORTS}"
    ),
    rb"\x1f\x8b|\x78[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18": (
        "is compressed. Unpack it, unless it is from joblib, whose pickles are never loaded. "
        f"{_EXPORTS}"
    ),
    rb"binf": "is in XGBoost's old binary format. Load it there, and save_model('model.json').",
    rb'booster\[0\]|0:\[|\[\s*\{\s*"nodeid"': (
        "is from XGBoost's dump_model, which leaves out the base score. "
        "Use save_model('model.json')."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer. Fetch the model with `git lfs pull`.",
}


def read_model(
    path: Path,
    features: Sequence[str] = (),
    *,
    renames: Mapping[str, str] = {},
    read_cells: ReadCells | None = None,
) -> ImportedModel:
    """`features` name all the model's inputs, in order. `renames` map our names to its own."""
    try:
        if not path.is_file():
            what = "is not a file" if path.exists() else "does not exist"
            raise InvalidInput("BAD_FILE", f"{path} {what}.")
        check_at_most(path.stat().st_size, MAX_BYTES, "bytes", str(path))
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInput("BAD_FILE", f"{path} cannot be read: {error.strerror}.") from error
    return read_content(content, ModelSource(str(path), path.parent, features, renames, read_cells))


def read_content(content: bytes, source: ModelSource) -> ImportedModel:
    if not content.strip():
        raise InvalidInput("BAD_MODEL", f"{source.label} is empty.")
    for start, reader in _READERS.items():
        if re.match(start, content):
            return _checked(reader(content, source), source)
    other = f"is not a model of LightGBM, XGBoost or ONNX. {_EXPORTS}"
    why = next((why for start, why in _REFUSALS.items() if re.match(start, content)), other)
    raise InvalidInput("BAD_MODEL", f"{source.label} {why}")


def _checked(converted: Converted, source: ModelSource) -> ImportedModel:
    model, original, edge_rows = converted
    if original is None:
        return model
    sample = sample_rows(model, ORDINARY_ROWS)
    rows = np.nan_to_num(edge_case_rows(sample, model.schema.categorical), nan=np.nan)
    for at in model.schema.categorical:  # A schema gives NaN for a new category.
        codes = list(model.schema.codes[model.schema.names[at]].values())
        rows[~np.isin(rows[:, at], codes), at] = np.nan
    if edge_rows is not None:
        rows = np.concatenate([rows, edge_rows.astype(np.float32)])
    expected = {"score": original(rows.astype(np.float64))}
    error = check_parity(model.graph, {"features": rows}, expected, model.library)
    return replace(model, parity_error=error)
