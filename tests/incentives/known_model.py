"""An uplift model that can be worked by hand, and tables to give it."""

import csv

import msgspec
from onnx import parser

from shunlu.features.schema import Schema
from shunlu.incentives.uplift_model import KIND, UpliftModelConfig
from shunlu.models.folder import saving_model
from shunlu.models.repository import Artifact, Manifest

_GRAPH = """<ir_version: 10, opset_import: ["" : 21]>
known (float[N, 1] features) => (float[N] baseline, float[N, 2] uplift) {
    axes = Constant <value_ints = [1]> ()
    x = Squeeze(features, axes)
    baseline = Sub(x, x)
    factors = Constant <value_floats = [1.0, 1.5]> ()
    uplift = Mul(features, factors)
}"""


def save_model(folder, *, is_money=False, redemption_errors=(), inputs=()):
    """No one orders unprompted. The arm small adds x, and large adds 1.5 x."""
    layout = UpliftModelConfig(
        control="none",
        arms=("small", "large"),
        outcome="ordered",
        is_money=is_money,
        knows_redemption=False,
        schema=Schema(("x",), {}),
        redemption_errors=redemption_errors,
    )
    parameters = msgspec.to_builtins(layout)
    manifest = Manifest(kind=KIND, features=["x"], parameters=parameters, inputs=dict(inputs))
    with saving_model(folder, Artifact(manifest, parser.parse_model(_GRAPH).SerializeToString())):
        return folder


def write(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
