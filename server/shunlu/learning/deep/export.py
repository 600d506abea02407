"""The one exporter of networks."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnxscript.ir import passes
from torch import nn

from shunlu.learning.graph import IR_VERSION, OPSET


def export_network(
    network: nn.Module, sample: Mapping[str, NDArray[Any]], outputs: Sequence[str]
) -> onnx.ModelProto:
    """`sample` names the arguments of `forward`, in order, and gives two or more rows of each.

    The graph takes any number of rows. Dropout is gone, and batch norm is folded into the weights.
    `chain` puts an encoder before it, and `check_parity` proves the whole.
    """
    rows = torch.export.Dim("n")
    # The exporter reports on its own internals, and on packages that are not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(torch.tensor(array[:2]) for array in sample.values()),
            input_names=list(sample),
            output_names=outputs,
            dynamic_shapes=tuple({0: rows} for _ in sample),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    # Otherwise each node carries a stack trace, with the paths of the machine that trained it.
    passes.common.ClearMetadataAndDocStringPass()(program.model)
    program.model.ir_version = IR_VERSION
    return program.model_proto
