"""Writes a BERT encoder as an ONNX graph with int8 weights.

The graph takes one sequence. So it needs no padding, and the dynamic quantisation of one message
never depends on another.
"""

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.learning.graph import GraphBuilder
from shunlu.models.repository import Arrays
from shunlu.safety.chat.tokens import INPUT
from shunlu.safety.training.chat.pretrained import Pretrained

# Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights would overflow.
_LARGEST_WEIGHT = 63


def embedder_arrays(encoder: Pretrained) -> Arrays:
    """Returns what a TokenEmbedder is built from."""
    table, scales = _quantised(encoder.weight("embeddings.word_embeddings.weight"), 127)
    tokenizer = np.frombuffer(encoder.tokenizer_json, np.uint8)
    return {"word_embeddings": table, "word_scales": scales, "tokenizer": tokenizer}


class Transformer:
    def __init__(self, graph: GraphBuilder, encoder: Pretrained) -> None:
        self._graph = graph
        self._encoder = encoder
        self._architecture = encoder.architecture

    def hidden_states(self) -> list[str]:
        """Adds the encoder to the graph, and names each layer's output, of [tokens, width]."""
        states = [self._embeddings()]
        for layer in range(self._architecture.num_hidden_layers):
            states.append(self._layer(states[-1], f"encoder.layer.{layer}"))
        return states[1:]

    def _embeddings(self) -> str:
        graph, weight = self._graph, self._encoder.weight
        positions = weight("embeddings.position_embeddings.weight")
        segment = weight("embeddings.token_type_embeddings.weight")[0]
        offsets = graph.constant(positions[self._architecture.first_position :] + segment)
        length = graph.add("Shape", INPUT, end=1)
        used = graph.add("Slice", offsets, graph.constant([0], np.int64), length)
        return self._normalised_sum(INPUT, used, "embeddings")

    def _layer(self, states: str, at: str) -> str:
        attended = self._dense(self._attention(states, at), f"{at}.attention.output.dense")
        states = self._normalised_sum(states, attended, f"{at}.attention.output")
        inner = self._graph.add("Gelu", self._dense(states, f"{at}.intermediate.dense"))
        return self._normalised_sum(
            states, self._dense(inner, f"{at}.output.dense"), f"{at}.output"
        )

    def _attention(self, states: str, at: str) -> str:
        graph, width = self._graph, self._architecture.hidden_size
        heads = self._architecture.num_attention_heads

        def by_head(name: str, order: list[int]) -> str:
            projected = self._dense(states, f"{at}.attention.self.{name}")
            split = graph.add("Reshape", projected, graph.constant([0, heads, -1], np.int64))
            return graph.add("Transpose", split, perm=order)

        products = graph.add("MatMul", by_head("query", [1, 0, 2]), by_head("key", [1, 2, 0]))
        scaled = graph.add("Mul", products, graph.constant((width / heads) ** -0.5))
        mixed = graph.add("MatMul", graph.add("Softmax", scaled), by_head("value", [1, 0, 2]))
        by_token = graph.add("Transpose", mixed, perm=[1, 0, 2])
        return graph.add("Reshape", by_token, graph.constant([-1, width], np.int64))

    def _dense(self, states: str, at: str) -> str:
        graph = self._graph
        weights, scales = _quantised(self._encoder.weight(f"{at}.weight"), _LARGEST_WEIGHT)
        codes = graph.add("DynamicQuantizeLinear", states)
        scale, zero = f"{codes}/scale", f"{codes}/zero"
        graph.nodes[-1].output.extend([scale, zero])
        sums = graph.add("MatMulInteger", codes, graph.constant(weights.T, np.int8), zero)
        both_scales = graph.add("Mul", scale, graph.constant(scales.ravel()))
        products = graph.add("Mul", graph.add("Cast", sums, to=TensorProto.FLOAT), both_scales)
        return graph.add("Add", products, graph.constant(self._encoder.weight(f"{at}.bias")))

    def _normalised_sum(self, first: str, second: str, at: str) -> str:
        graph = self._graph
        gain, bias = (self._encoder.weight(f"{at}.LayerNorm.{name}") for name in ("weight", "bias"))
        return graph.add(
            "LayerNormalization",
            graph.add("Add", first, second),
            graph.constant(gain),
            graph.constant(bias),
            epsilon=self._architecture.layer_norm_eps,
        )


def _quantised(
    rows: NDArray[np.float32], largest: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantises symmetrically, with one scale for each row."""
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True) / largest, np.float32(1e-12))
    scaled = rows / scales
    return np.rint(scaled, out=scaled).astype(np.int8), scales
