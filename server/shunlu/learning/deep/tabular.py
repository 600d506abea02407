"""A trained network behind its encoder, as one model of raw features."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from torch import nn

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import predict
from shunlu.learning.encoder import Encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import chain
from shunlu.learning.model import TabularModel


def tabular_net(
    encoder: Encoder,
    network: nn.Module,
    sample: NDArray[np.float32],
    output: str,
    parameters: dict[str, Any],
) -> TabularModel:
    """The network takes the encoder's numbers and ids. `sample` has two or more raw rows."""
    network.eval()

    def to_onnx() -> onnx.ModelProto:
        graph = export_network(network, encoder.encode(sample[:2])._asdict(), [output])
        return chain(export_encoder(encoder), graph)

    return TabularModel(lambda rows: predict(network, encoder.encode(rows)), to_onnx, parameters)
