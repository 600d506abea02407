"""Writing ONNX graphs by hand, and joining them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, compose, helper, numpy_helper

ML = "ai.onnx.ml"
OPSET = 21
OPSETS = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML, 5)]
IR_VERSION = 10


@dataclass
class GraphBuilder:
    floats: DTypeLike = np.float32
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    prefix: str = ""
    """This keeps the names of new values apart from those of a graph that the nodes will join."""

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.prefix}{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def tensor(self, values: ArrayLike, dtype: DTypeLike | None = None) -> TensorProto:
        return numpy_helper.from_array(np.asarray(values, dtype or self.floats))

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        return self.add("Constant", value=self.tensor(values, dtype))

    def include(self, model: onnx.ModelProto, **inputs: str) -> dict[str, str]:
        """Feeds a copy of another graph with values of this one. Gives its outputs, by name."""
        prefix = f"{model.graph.name}_{len(self.nodes)}/"
        part = compose.add_prefix_graph(model.graph, prefix)
        for name, value in inputs.items():
            self.add("Identity", value, output=prefix + name)
        for weights in part.initializer:
            self.add("Constant", output=weights.name, value=weights)
        self.nodes += part.node
        return {value.name: prefix + value.name for value in model.graph.output}

    def model(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, inputs, outputs)
        return helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)


def rows_of(name: str, element_type: int, *shape: int) -> onnx.ValueInfoProto:
    """Declares an input or output with any number of rows."""
    return helper.make_tensor_value_info(name, element_type, ["n", *shape])


def chain(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """Joins two graphs: each output of `first` feeds the input of `second` that has its name."""
    fed = {value.name for value in first.graph.output} & {v.name for v in second.graph.input}
    prefix = f"{first.graph.name}/"
    head = compose.add_prefix_graph(first.graph, prefix, rename_inputs=False)
    graph = compose.merge_graphs(
        head,
        second.graph,
        io_map=[(prefix + name, name) for name in sorted(fed)],
        outputs=[value.name for value in second.graph.output],
        doc_string="",
    )
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)


def clip_probabilities(model: onnx.ModelProto, output: str) -> onnx.ModelProto:
    """ONNX Runtime's sigmoid is an approximation, which passes 1 for log odds near 17."""
    (last,) = (node for node in model.graph.node if output in node.output)
    last.output[0] = f"{output}/unclipped"
    graph = GraphBuilder()
    limits = [graph.add("Constant", output=f"{output}/{x}", value_float=x) for x in (0.0, 1.0)]
    graph.add("Clip", last.output[0], *limits, output=output)
    model.graph.node.extend(graph.nodes)
    return model
