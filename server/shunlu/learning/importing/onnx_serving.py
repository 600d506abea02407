"""Builds the graph that serves a user's ONNX model: in our opsets, for any number of rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from shunlu.learning.graph import OPSET, OPSETS, GraphBuilder, rows_of
from shunlu.learning.importing.onnx_edits import (
    attributes_of,
    computing,
    constants_of,
    producers_of,
)
from shunlu.learning.importing.onnx_inputs import Feed
from shunlu.learning.importing.onnx_trees import OLD_TREES, OldTrees

Pick = Literal["only", "first", "second", "softmax"]
"""The score is the output's only column, one of two, or the second after a softmax."""

_RESHAPES = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


def last_operator(model: onnx.ModelProto) -> tuple[str, str]:
    """Returns the last operator that does more than reshape or cast the score, and its output."""
    producers, name = producers_of(model.graph), model.graph.output[0].name
    while (node := producers.get(name)) is not None:
        is_to_float = node.op_type == "Cast" and attributes_of(node)["to"] == TensorProto.FLOAT
        if node.op_type not in _RESHAPES and not is_to_float:
            return node.op_type, name
        name = node.input[0]
    return "", name


def in_our_opsets(
    model: onnx.ModelProto, trees: Sequence[OldTrees]
) -> tuple[onnx.ModelProto, bool]:
    """Returns a copy that our graphs can include, and whether it gives the score alone."""
    _, score = last_operator(model)
    model = computing(model, [score])
    model.graph.output[0].type.tensor_type.SetInParent()
    # The converter lacks some steps that change nothing, and parity is checked anyway.
    with suppress(
        RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError
    ):
        model = version_converter.convert_version(model, OPSET)
    del model.opset_import[:]
    model.opset_import.extend(OPSETS)
    graph = GraphBuilder(prefix="shunlu/")
    graph.nodes += [node for node in model.graph.node if node.op_type not in OLD_TREES]
    lone_column = None
    for each in trees:
        column = each.rewrite(graph)
        lone_column = column if each.node.output[-1] == score else lone_column
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.nodes]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return computing(model, [lone_column or score]), lone_column is not None


def for_any_batch(model: onnx.ModelProto, batch_size: int) -> onnx.ModelProto:
    """Frees each Reshape that has the example's number of rows written into it."""
    model = computing(model, [model.graph.output[0].name])
    constants = constants_of(model.graph)
    for at, node in enumerate(model.graph.node):
        shape = constants.get(node.input[1]) if node.op_type == "Reshape" else None
        if shape is not None and len(shape) and shape[0] == batch_size:
            # A zero copies the input's size.
            free = np.array([0 if -1 in shape else -1, *shape[1:]], np.int64)
            node.input[1] = f"shunlu/shape_{at}"
            model.graph.initializer.append(numpy_helper.from_array(free, node.input[1]))
            del node.attribute[:]
    return computing(model, [model.graph.output[0].name])


def served_graph(model: onnx.ModelProto, feed: Feed, pick: Pick) -> onnx.ModelProto:
    graph = GraphBuilder()
    _score(graph, model, feed, pick, "features")
    return _finished(graph, feed)


def row_by_row_graph(model: onnx.ModelProto, feed: Feed, pick: Pick) -> onnx.ModelProto:
    """Runs a graph of a fixed batch size once for each row, on copies of that row."""
    body, width = GraphBuilder(prefix="row/"), len(feed.layout.dtypes)
    shape = body.constant([feed.layout.batch_size or 1, width], np.int64)
    scores = _score(body, model, feed, pick, body.add("Expand", "row", shape))
    first = body.add("Gather", scores, body.constant(0, np.int64))
    row = helper.make_tensor_value_info("row", TensorProto.FLOAT, [width])
    score = helper.make_tensor_value_info(first, TensorProto.FLOAT, [])
    graph = GraphBuilder()
    one_row = helper.make_graph(body.nodes, "row", [row], [score])
    graph.add("Scan", "features", body=one_row, num_scan_inputs=1)
    return _finished(graph, feed)


def _score(graph: GraphBuilder, model: onnx.ModelProto, feed: Feed, pick: Pick, rows: str) -> str:
    (scores,) = graph.include(model, **feed.to_onnx(graph, rows)).values()
    scores = graph.add("Cast", scores, to=TensorProto.FLOAT)
    if pick == "only":
        return graph.add("Reshape", scores, graph.constant([-1], np.int64))
    scores = graph.add("Reshape", scores, graph.constant([-1, 2], np.int64))
    scores = graph.add("Softmax", scores, axis=1) if pick == "softmax" else scores
    return graph.add("Gather", scores, graph.constant(int(pick != "first"), np.int64), axis=1)


def _finished(graph: GraphBuilder, feed: Feed) -> onnx.ModelProto:
    graph.nodes[-1].output[0] = "score"
    inputs = [rows_of("features", TensorProto.FLOAT, len(feed.layout.dtypes))]
    return graph.model("imported", inputs, [rows_of("score", TensorProto.FLOAT)])
