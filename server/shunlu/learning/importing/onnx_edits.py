"""Small queries and edits of a user's ONNX graph."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """Gives tensors as lists, under the name that older opsets give the plain attribute."""
    found = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = numpy_helper.to_array(value).tolist()
        found[attribute.name.removesuffix("_as_tensor")] = value
    return found


def constants_of(graph: onnx.GraphProto) -> dict[str, NDArray[Any]]:
    tensors = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def producers_of(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def downstream(graph: onnx.GraphProto, names: Iterable[str]) -> set[str]:
    """Returns those values and all that depend on them, in a graph whose nodes are in order."""
    reached = set(names)
    for node in graph.node:
        if reached.intersection(_reads(node)):
            reached.update(node.output)
    return reached


def computing(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """Returns a copy with only those outputs, and the nodes that they need, in order.

    It declares no shapes but the inputs', since exporters write their example's size into them.
    """
    graph = model.graph
    places = {name: at for at, node in enumerate(graph.node) for name in node.output}
    needed, order = set[str](), dict[int, None]()
    stack = [(name, False) for name in outputs]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            order[places[name]] = None
        elif name and name not in needed:
            needed.add(name)
            if name in places:
                stack += [(name, True), *((n, False) for n in _reads(graph.node[places[name]]))]
    weights = {each.name: each for each in graph.initializer}
    kept = helper.make_graph(
        [graph.node[at] for at in order],
        "imported",
        [each for each in graph.input if each.name in needed and each.name not in weights],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [each for name, each in weights.items() if name in needed],
    )
    return helper.make_model(
        kept,
        opset_imports=model.opset_import,
        ir_version=max(model.ir_version, 4),  # Before that, every weight had to be an input too.
        producer_name=model.producer_name,
    )


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
