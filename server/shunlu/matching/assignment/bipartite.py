"""Solves a maximum-weight bipartite matching exactly, as a minimum-cost flow of OR-Tools."""

import io
import subprocess
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# OR-Tools keeps the GIL while it solves. More pairs take it over a few milliseconds, so they go to
# a process of their own.
_MAX_PAIRS_IN_PROCESS = 5000
# Costs are integers. With this range, any two float32 weights near the greatest still differ.
_GREATEST_COST = 2**30

Array = NDArray[Any]


def max_weight_matching(rows: Array, columns: Array, weights: Array) -> NDArray[np.intp]:
    """Returns the positions of the chosen pairs, of which no two share a row or a column."""
    if len(weights) <= _MAX_PAIRS_IN_PROCESS:
        return _solve(rows, columns, weights)
    pairs = io.BytesIO()
    np.savez(pairs, rows=rows, columns=columns, weights=weights)
    solved = subprocess.run(
        [sys.executable, "-P", __file__],
        input=pairs.getbuffer(),
        stdout=subprocess.PIPE,
        check=True,
    )
    return np.frombuffer(solved.stdout, np.intp)


def _solve(rows: Array, columns: Array, weights: Array) -> NDArray[np.intp]:
    from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

    # Each row sends one unit to the sink, through a column or else directly, at no gain.
    row_nodes = np.arange(rows.max() + 1)
    column_nodes = len(row_nodes) + np.arange(columns.max() + 1)
    sink = column_nodes[-1] + 1
    scale = _GREATEST_COST / (float(np.abs(weights).max()) or 1)
    costs = -np.round(scale * weights.astype(np.float64)).astype(np.int64)
    flow = SimpleMinCostFlow()

    def add_arcs(tails: Array, heads: Array, costs: Array) -> Array:
        capacities = np.ones(len(tails), np.int64)
        ends = tails.astype(np.int32), heads.astype(np.int32)
        return np.asarray(flow.add_arcs_with_capacity_and_unit_cost(*ends, capacities, costs))

    pair_arcs = add_arcs(rows, column_nodes[columns], costs)
    others = np.concatenate([row_nodes, column_nodes])
    add_arcs(others, np.full(len(others), sink), np.zeros(len(others), np.int64))
    flow.set_nodes_supplies(row_nodes.astype(np.int32), np.ones(len(row_nodes), np.int64))
    flow.set_node_supply(int(sink), -len(row_nodes))
    status = flow.solve()
    assert status == SimpleMinCostFlow.OPTIMAL, status
    return np.flatnonzero(flow.flows(pair_arcs))


if __name__ == "__main__":
    sys.stdout.buffer.write(_solve(**np.load(io.BytesIO(sys.stdin.buffer.read()))).tobytes())
