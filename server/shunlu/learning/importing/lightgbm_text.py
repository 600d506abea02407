"""Checks LightGBM's text format, since LightGBM's own parser aborts the process on damage."""

import json
import re
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.learning.importing.categories import Category
from shunlu.learning.importing.source import ModelSource
from shunlu.learning.importing.tree_checks import nodes_from_root

_IS_CATEGORICAL, _MISSING_TYPE = 1, 12  # These are bits of `decision_type`.
_END, _PANDAS = "\nend of trees", "\npandas_categorical:"

Fields = dict[str, str]


class ModelText(NamedTuple):
    """Mappings go by a feature's position. A constant feature has neither a range nor codes."""

    checked: str
    """This holds only what was checked, and is safe to hand to LightGBM."""
    objective: str
    names: list[str]
    ranges: dict[int, tuple[float, float]]
    category_codes: dict[int, list[int]]
    pandas_categories: list[list[Category]]
    had_blanks: set[int]


def parse_text(content: bytes, source: ModelSource) -> ModelText:
    try:
        return _parse(content.decode("utf-8-sig").replace("\r\n", "\n"), source)
    except KeyError as error:
        raise source.damaged(f"it lacks {error.args[0]}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise source.damaged(str(error)[:200]) from error


def _parse(text: str, source: ModelSource) -> ModelText:
    body, end, tail = text.partition(_END)
    if not end:
        raise ValueError("it ends among its trees")
    # Without its last line, a model would silently lose the names of its categories.
    if _PANDAS not in tail and not tail.rstrip().endswith("end of parameters"):
        raise ValueError("it ends before its list of categories")
    header, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
    if (scores := int(header["num_tree_per_iteration"])) > 1:
        raise source.too_many_scores(scores)
    if not trees:
        raise source.unsupported("has no trees. Train it first.")
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise source.unsupported("has linear trees. Train it without linear_tree.")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("some trees are missing")
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    if not len(names) == len(infos) == int(header["max_feature_idx"]) + 1:
        raise ValueError("its lists of features differ in length")

    lines = [
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0",
        f"max_feature_idx={len(names) - 1}",
        f"feature_names={' '.join(f'f{at}' for at in range(len(names)))}",
        f"feature_infos={' '.join(['none'] * len(names))}",
    ]
    if objective := header.get("objective", "").removeprefix("custom"):
        if not re.fullmatch(r"(?!multiclass)\w+( sqrt| sigmoid:[\d.e+-]+)?", objective.strip()):
            raise ValueError(f"its objective is {objective[:40]!r}")
        lines.append(f"objective={objective}")
    if "average_output" in header:
        lines.append("average_output")
    had_blanks = set[int]()
    for number, tree in enumerate(trees):
        try:
            arrays = _tree_arrays(tree, len(names))
        except ValueError as error:
            raise ValueError(f"in tree {number}, {error}") from error
        lines.append(f"\nTree={number}")
        lines += [f"{key}={' '.join(map(repr, each.tolist()))}" for key, each in arrays.items()]
        if "decision_type" in arrays:
            has_default = arrays["decision_type"] & _MISSING_TYPE == 8
            had_blanks.update(arrays["split_feature"][has_default].tolist())
    listed = json.loads(tail.partition(_PANDAS)[2].strip() if _PANDAS in tail else "null")
    return ModelText(
        "\n".join([*lines, "\n", _END, ""]),
        objective,
        names,
        {at: _range(info) for at, info in enumerate(infos) if info.startswith("[")},
        {
            at: [code for code in map(int, info.split(":")) if code >= 0]
            for at, info in enumerate(infos)
            if info != "none" and not info.startswith("[")
        },
        msgspec.convert(listed or [], list[list[Category]]),
        had_blanks,
    )


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _range(info: str) -> tuple[float, float]:
    low, high = np.clip([float(end) for end in info.strip("[]").split(":")], -3e38, 3e38).tolist()
    if not low <= high:
        raise ValueError(f"a feature has the range {info[:60]}")
    return low, high


def _tree_arrays(tree: Fields, feature_count: int) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}

    def read(key: str, count: int, low: float, high: float, kind: type = int) -> NDArray[Any]:
        values = arrays[key] = np.array(tree[key].split(), kind)
        if len(values) != count or not ((values >= low) & (values <= high)).all():
            raise ValueError(f"{key} is wrong")
        return values

    (leaves,), (sets,) = read("num_leaves", 1, 1, 2**20), read("num_cat", 1, 0, 2**20)
    read("leaf_value", leaves, -1e38, 1e38, float)
    if not (splits := leaves - 1):
        return arrays | {"num_cat": np.array([0])}
    read("leaf_count", leaves, 0, 2**31 - 1)
    read("split_feature", splits, 0, feature_count - 1)
    thresholds = read("threshold", splits, -np.inf, np.inf, float)
    is_categorical = read("decision_type", splits, 0, 11) & _IS_CATEGORICAL > 0
    pairs = np.column_stack(
        [read(side, splits, -leaves, splits - 1) for side in ("left_child", "right_child")]
    )
    children = np.where(pairs < 0, splits + ~pairs, pairs).tolist() + [[]] * leaves
    if len(nodes_from_root(children)) != len(children):
        raise ValueError("some nodes hang loose")
    if not np.isin(thresholds[is_categorical], np.arange(sets)).all():
        raise ValueError("a split has no set of categories")
    if sets:
        starts = read("cat_boundaries", sets + 1, 0, 2**31 - 1)
        words = read("cat_threshold", starts[-1], 0, 2**32 - 1)
        if (np.diff(starts) <= 0).any() or not np.add.reduceat(words, starts[:-1]).all():
            raise ValueError("a set of categories is empty")
    return arrays
