"""Models small enough to score by hand."""

from onnx import parser

from shunlu.model_kinds import model_registry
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


def weighted_sum(weights, codes=None, **manifest):
    """Returns a ranker that adds up its features, by name. A missing one counts as -1."""
    count, factors = len(weights), ", ".join(f"{each:f}" for each in weights.values())
    onnx = parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        ranker (float[N, {count}] features) => (float[N] score)
        <float[{count}] weights = {{{factors}}}, float blank = {{-1}}> {{
            is_blank = IsNaN(features)
            known = Where(is_blank, blank, features)
            score = MatMul(known, weights)
        }}"""
    ).SerializeToString()
    parameters = {"codes": codes or {}}
    return Artifact(Manifest(features=list(weights), parameters=parameters, **manifest), onnx)


def promote(folder, artifact, name="one_off"):
    registry = model_registry(folder)
    registry.promote(name, registry.repository.add(name, artifact))
    return registry.repository
