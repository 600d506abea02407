"""Recovers the decimal that a user wrote, such as 4.4, from the float32 that a server holds.

Trees put a threshold midway between two training values, such as 4.3 and 4.5. So a later value
often lies on it, and the last bit of a float64 decides which way it goes.
"""

import math

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.learning.graph import GraphBuilder

_DIGITS = 7
# Float64 holds these powers of ten exactly.
_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def as_written(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Takes each float32 for the decimal of seven digits that rounds to it, if there is one."""
    with np.errstate(all="ignore"):
        places = np.nan_to_num(_DIGITS - 1 - np.floor(np.log(np.abs(values)) / math.log(10)))
        power = _POWERS[places.clip(0, len(_POWERS) - 1).astype(int)]
        short = np.round(values * power) / power
        return np.where(short.astype(np.float32) == values, short, values)


def as_written_in_onnx(graph: GraphBuilder, narrow: str) -> str:
    """Does the same to a float32 value of the graph, and gives float64."""

    def number(value: float) -> str:
        return graph.constant(value, np.float64)

    values = graph.add("Cast", narrow, to=TensorProto.DOUBLE)
    size = graph.add("Where", graph.add("IsNaN", values), number(1), graph.add("Abs", values))
    exponent = graph.add("Floor", graph.add("Div", graph.add("Log", size), number(math.log(10))))
    places = graph.add("Sub", number(_DIGITS - 1), exponent)
    places = graph.add("Clip", places, number(0), number(len(_POWERS) - 1))
    places = graph.add("Cast", places, to=TensorProto.INT64)
    power = graph.add("Gather", graph.constant(_POWERS, np.float64), places)
    short = graph.add("Div", graph.add("Round", graph.add("Mul", values, power)), power)
    is_same = graph.add("Equal", graph.add("Cast", short, to=TensorProto.FLOAT), narrow)
    return graph.add("Where", is_same, short, values)
