"""Tells a model's format by its content, converts it, and checks it against the original."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from shunlu.errors import InvalidInput
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.checking import checked
from shunlu.learning.importing.lightgbm_file import read_lightgbm
from shunlu.learning.importing.onnx_file import read_onnx
from shunlu.learning.importing.source import MAX_BYTES, Converted, ModelSource
from shunlu.learning.importing.xgboost_file import read_xgboost
from shunlu.limits import check_at_most

_EXPORTS = (
    "Save it with LightGBM's or XGBoost's save_model, or export it to ONNX with skl2onnx.to_onnx "
    "or torch.onnx.export. In Python, shunlu.api.import_model also takes the fitted model itself."
)
_READERS: dict[bytes, Callable[[bytes, ModelSource], Converted]] = {
    rb"(\xef\xbb\xbf)?tree\r?\n": read_lightgbm,
    rb"\{": read_xgboost,
    rb"(?s)\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]": read_onnx,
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


def read_model(path: Path, features: Sequence[str] = ()) -> ImportedModel:
    """`features` name all the model's inputs, in order, where its file does not."""
    return read_content(content_of(path), ModelSource(str(path), path.parent, features))


def content_of(path: Path) -> bytes:
    try:
        if not path.is_file():
            what = "is not a file" if path.exists() else "does not exist"
            raise InvalidInput("BAD_FILE", f"{path} {what}.")
        check_at_most(path.stat().st_size, MAX_BYTES, "bytes", str(path))
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput("BAD_FILE", f"{path} cannot be read: {error.strerror}.") from error


def read_content(content: bytes, source: ModelSource) -> ImportedModel:
    if not content.strip():
        raise InvalidInput("BAD_MODEL", f"{source.label} is empty.")
    for start, reader in _READERS.items():
        if re.match(start, content):
            return checked(reader(content, source), source)
    other = f"is not a model of LightGBM, XGBoost or ONNX. {_EXPORTS}"
    why = next((why for start, why in _REFUSALS.items() if re.match(start, content)), other)
    raise InvalidInput("BAD_MODEL", f"{source.label} {why}")
