"""Checks a tree from a user's file, before any library follows its pointers."""

from collections.abc import Sequence


def nodes_from_root(children: Sequence[Sequence[int]]) -> list[int]:
    """Lists the nodes under node 0, parents first. Raises ValueError if they are not a tree."""
    order, seen = [0], {0}
    for node in order:
        if not 0 <= node < len(children):
            raise ValueError("a tree points outside its nodes")
        for child in children[node]:
            if child in seen:
                raise ValueError("a tree reaches a node twice")
            seen.add(child)
            order.append(child)
    return order
