"""Models small enough to score by hand."""

from onnx import parser

from shunlu.models.repository import Artifact, Manifest, Repository


def graph(body, rows="N"):
    head = '<ir_version: 10, opset_import: ["" : 21]>'
    return parser.parse_model(
        f"""{head} ranker (float[{rows}, 1] features) => (float[{rows}] score) {{
            axes = Constant <value_ints = [1]> ()
            x = Squeeze(features, axes)
            {body}
        }}"""
    ).SerializeToString()


def times(factor):
    return graph(f"factor = Constant <value_float = {factor:f}> () score = Mul(x, factor)")


def add(folder, onnx, feature="price_minor", name="one_off"):
    return Repository(folder).add(name, Artifact(Manifest(features=[feature]), onnx))
