"""Loads a user's ONNX file, with its external weights, and finds the output that is its score."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper, inliner

from shunlu.errors import InvalidInput
from shunlu.learning.graph import ML, OPSET, GraphBuilder
from shunlu.learning.importing.decimals import as_written
from shunlu.learning.importing.onnx_edits import attributes_of, producers_of
from shunlu.learning.importing.onnx_trees import OLD_TREES
from shunlu.learning.importing.source import MAX_BYTES, ModelSource
from shunlu.limits import check_at_most

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


class ScoreOutput(NamedTuple):
    name: str
    classes: list[str] | None
    """A classifier has these labels, though they may be unknown, and a column for each."""


def load_onnx(content: bytes, source: ModelSource) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise source.damaged("it cannot be decoded as ONNX") from error
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise source.damaged("it lacks a part of an ONNX model")
    size = len(content)
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            size += _load_weights(tensor, source, size)
    if model.functions:
        model = inliner.inline_local_functions(model)
    if foreign := [n for n in model.graph.node if n.domain not in ("", "ai.onnx", ML)]:
        raise source.unsupported(
            f"uses {foreign[0].op_type} of {foreign[0].domain}, which is no standard operator. "
            "Export it without that step, and before any optimiser."
        )
    opsets = {each.domain.removesuffix("ai.onnx"): each.version for each in model.opset_import}
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", opsets.get("", OPSET)))
    model.opset_import.append(helper.make_opsetid(ML, opsets.get(ML, 1)))
    for node in model.graph.node:
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("OneHotEncoder", "zeros"):
                attribute.i = 1  # Or else one blank would fail its whole batch.
    if any(each.type.tensor_type.elem_type == TensorProto.DOUBLE for each in model.graph.input):
        _mend_doubles(model.graph)
    return model


def _mend_doubles(graph: onnx.GraphProto) -> None:
    """Mends what skl2onnx writes for float64 inputs, much of which ONNX Runtime cannot run."""
    added = GraphBuilder(np.float64, prefix="doubles/")
    for node in (node for node in graph.node if node.op_type in OLD_TREES):
        # scikit-learn's trees round their input to float32, and the file's thresholds assume so.
        values = node.input[0]
        node.input[0] = added.add("Cast", values, to=TensorProto.FLOAT)
        if node.op_type == "TreeEnsembleRegressor":
            scores, node.output[0] = node.output[0], f"doubles/{node.output[0]}"
            added.add("CastLike", node.output[0], values, output=scores)
    for node in (node for node in graph.node if node.op_type == "Imputer"):
        given, values = attributes_of(node), node.input[0]
        if fills := given.get("imputed_value_floats"):
            blank = given.get("replaced_value_float", 0.0)
            if math.isnan(blank):
                is_blank = added.add("IsNaN", values)
            else:
                mark = added.add("CastLike", added.constant(blank), values)
                is_blank = added.add("Equal", values, mark)
            filling = added.add("CastLike", added.constant(as_written(np.array(fills))), values)
            node.CopyFrom(helper.make_node("Where", [is_blank, filling, values], node.output))
    graph.node.extend(added.nodes)


def score_output(model: onnx.ModelProto, source: ModelSource) -> ScoreOutput:
    producers, found = producers_of(model.graph), {}
    for output in model.graph.output:
        node = producers.get(output.name)
        while node is not None and node.op_type == "Identity":
            node = producers.get(node.input[0])
        if node is not None and node.op_type == "ZipMap":
            return ScoreOutput(node.input[0], _labels(node))
        if output.type.tensor_type.elem_type in _FLOATS:
            found[output.name] = output
    if "probabilities" in found:
        labels = [each for node in model.graph.node if (each := _labels(node))]
        return ScoreOutput("probabilities", labels[-1] if labels else [])
    if "score" in found or len(found) == 1:
        return ScoreOutput("score" if "score" in found else next(iter(found)), None)
    if not found:
        raise source.unsupported("gives only a label. Export it with its probabilities.")
    raise source.unsupported(
        f"has the outputs {', '.join(found)}, and only one can be served. "
        "Export that one alone, or name it `score`."
    )


def _labels(node: onnx.NodeProto) -> list[str]:
    if not any(each.name.startswith("classlabels") for each in node.attribute):
        return []
    lists = (each for name, each in attributes_of(node).items() if name.startswith("classlabels"))
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in next(lists)]


def _tensors(message: Message) -> Iterator[TensorProto]:
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if isinstance(value, Message) else value:
                yield from _tensors(each)


def _load_weights(tensor: TensorProto, source: ModelSource, size_so_far: int) -> int:
    """Moves a tensor's external data into the model, and returns how many bytes that adds."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    name = place.get("location", "")
    if source.folder is None:
        raise source.unsupported(f"keeps its weights in {name!r}. Give the path of its file.")
    file = source.folder / name
    if Path(name).name != name or file.resolve().parent != source.folder.resolve():
        raise source.unsupported(
            f"keeps its weights in {name[:80]!r}, and they are read only from a file beside it."
        )
    try:
        start = int(place.get("offset", 0))
        length = int(place.get("length", file.stat().st_size - start))
        check_at_most(size_so_far + length, MAX_BYTES, "bytes with its weights", source.label)
        if not (file.is_file() and 0 <= start <= start + length <= file.stat().st_size):
            raise source.damaged(f"{name} is shorter than its weights")
        with file.open("rb") as weights:
            weights.seek(start)
            tensor.raw_data = weights.read(length)
    except OSError as error:
        message = (
            f"{source.label} keeps its weights in {name}, which cannot be read: {error.strerror}. "
            "Copy that file beside it."
        )
        raise InvalidInput("BAD_FILE", message) from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length
