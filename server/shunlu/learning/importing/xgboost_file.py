"""Reads the JSON or UBJSON file that XGBoost's `save_model` writes. XGBoost is not needed."""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.features.attributes import number_of
from shunlu.learning.forest import Forest
from shunlu.learning.importing.boosted import BoostedTrees, Output, convert_trees
from shunlu.learning.importing.categories import Category
from shunlu.learning.importing.source import MAX_FEATURES, Converted, ModelSource, Predict
from shunlu.learning.importing.ubjson import decode_ubjson
from shunlu.learning.importing.xgboost_format import Learner, Model, StoredCategories
from shunlu.limits import check_at_most

_OUTPUTS: dict[str, Output] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"), "sum"),
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:linear"), "sum"),
    **dict.fromkeys(("reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror"), "sum"),
    "binary:hinge": "step",
}


def read_xgboost(content: bytes, source: ModelSource) -> Converted:
    notes: list[str] = []
    try:
        learner = _decode(content, source).learner
        output = _output(learner, source)
        width = int(learner.learner_model_param.num_feature)
        check_at_most(width, MAX_FEATURES, "features", source.label)
        rounds, tree_count = _rounds_used(learner, notes)
        forest = _forest(learner, width, output, tree_count)
        lists = learner.feature_names, learner.feature_types, learner.ensemble.cats.enc
        if any(len(each) not in (0, width) for each in lists):
            raise ValueError("its lists of features differ in length")
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise source.damaged(str(error)[:200]) from error
    names = source.name_features(learner.feature_names or [""] * width)
    directions = defaultdict[int, set[bool]](set)
    for split in forest.splits:
        if split.left != split.right:
            directions[split.feature].add(split.nan_goes_left)
    return convert_trees(
        BoostedTrees(
            library="XGBoost",
            names=names,
            forest=forest,
            output=output,
            categories=_categories(learner, names, source, notes),
            # With no blanks to learn from, every split sends them the same way.
            had_blanks=[at for at, each in directions.items() if len(each) > 1],
            sums_in_float32=True,
            predict=_original(content, rounds, source, notes),
            notes=notes,
        )
    )


def _decode(content: bytes, source: ModelSource) -> Model:
    is_json = content[1:100].lstrip()[:1] in (b'"', b"}")
    # Not with msgspec, since XGBoost writes NaN.
    document = json.loads(content) if is_json else decode_ubjson(content)
    if "tree_info" in document:
        raise source.unsupported("is from LightGBM's dump_model. Use save_model('model.txt').")
    if "learner" not in document:
        raise source.unsupported("is JSON, but not a model from XGBoost's save_model.")
    if isinstance(document["learner"], dict) and "learner_train_param" in document["learner"]:
        raise source.unsupported("is from XGBoost's save_config. Use save_model('model.json').")
    return msgspec.convert(document, Model)


def _output(learner: Learner, source: ModelSource) -> Output:
    sizes, objective = learner.learner_model_param, learner.objective.name
    if (scores := max(int(sizes.num_class), int(sizes.num_target))) > 1:
        raise source.too_many_scores(scores)
    if learner.gradient_booster.name == "gblinear":
        raise source.unsupported("is a gblinear model. Train trees, or export it to ONNX.")
    if not learner.ensemble.trees:
        raise source.unsupported("has no trees. Train it first.")
    if objective not in _OUTPUTS:
        raise source.unsupported(f"has the objective {objective[:40]!r}, which is not known here.")
    return _OUTPUTS[objective]


def _rounds_used(learner: Learner, notes: list[str]) -> tuple[int, int]:
    """Returns how many rounds and trees the model's own `predict` uses."""
    ensemble = learner.ensemble
    step = int(ensemble.gbtree_model_param.get("num_parallel_tree", 1))
    starts = ensemble.iteration_indptr or range(0, len(ensemble.trees) + 1, step)
    if starts[-1] != len(ensemble.trees):
        raise ValueError("some trees are missing")
    rounds = len(starts) - 1
    if 0 < (best := int(learner.attributes.get("best_iteration", -1)) + 1) < rounds:
        if "scikit_learn" in learner.attributes:
            notes.append(f"Early stopping kept {best:,} of {rounds:,} rounds, and those are used.")
            rounds = best
        else:
            notes.append(
                f"All {rounds:,} rounds are used, as Booster.predict uses them. "
                f"For those up to the best iteration, save booster[:{best}]."
            )
    return rounds, starts[rounds]


def _forest(learner: Learner, width: int, output: Output, tree_count: int) -> Forest:
    base = np.float32(learner.learner_model_param.base_score.strip("[]"))
    if output == "sigmoid":
        margin = -math.log(1 / base - 1) if 0 < base < 1 else math.nan
    else:
        margin = math.log(base) if output == "exp" else float(base)
    forest, weights = Forest(width, is_logistic=False), learner.gradient_booster.weight_drop
    for at, tree in enumerate(learner.ensemble.trees[: max(tree_count, 1)]):
        tree.add_to(forest, weights[at] if weights else 1, 0 if at else margin)
    return forest


def _categories(
    learner: Learner, names: Sequence[str], source: ModelSource, notes: list[str]
) -> dict[int, Sequence[Category]]:
    found: dict[int, Sequence[Category]] = {}
    for at, kind in enumerate(learner.feature_types):
        if kind != "c":
            continue
        name, encoder = names[at], learner.ensemble.cats.enc
        cells = set(source.cells.get(name, ())) - {""}
        if encoder and (stored := encoder[at]).values:
            found[at] = _stored_names(stored, sorted(cells), name, source)
        elif cells and (values := _as_pandas_sorts(cells)):
            found[at] = values
            notes.append(
                f"The file does not name the categories of {name}. They are taken to be the "
                f"{len(values):,} in the table, in sorted order, as pandas numbers them."
            )
        else:
            notes.append(
                f"The file does not name the categories of {name}, so it takes their codes: 0, 1 "
                "and so on. For names, give the whole training table with --data."
            )
    return found


def _as_pandas_sorts(cells: set[str]) -> Sequence[Category]:
    """Returns the categories of those cells, or none if they may be the codes themselves."""
    numbers = [number_of(cell) for cell in cells]
    if None in numbers:
        return sorted(cells)
    values = sorted({x for x in numbers if x is not None and not math.isnan(x)})
    return [] if values == list(range(len(values))) else values


def _stored_names(
    stored: StoredCategories, in_table: list[str], name: str, source: ModelSource
) -> Sequence[Category]:
    if stored.offsets is None:
        return stored.values
    text, spans = bytes(value % 256 for value in stored.values), list(pairwise(stored.offsets))
    if text.isascii():
        return [text[start:end].decode() for start, end in spans]
    # XGBoost counts the names' characters as their bytes, and so stores only the start of the list.
    for size in (len, lambda word: len(word.encode())):
        has_sizes = [size(word) for word in in_table] == [end - start for start, end in spans]
        if has_sizes and "".join(in_table).encode().startswith(text):
            return in_table
    raise source.unsupported(
        f"has lost the names of the {len(spans):,} categories of {name}, since XGBoost cuts off "
        "names that are not ASCII. Give a table that has all of them and no others, with --data."
    )


def _original(content: bytes, rounds: int, source: ModelSource, notes: list[str]) -> Predict | None:
    if not find_spec("xgboost"):
        notes.append("XGBoost is not installed here, so parity with it was not checked.")
        return None
    import xgboost

    try:
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(content))
    except xgboost.core.XGBoostError:
        notes.append(f"XGBoost {xgboost.__version__} cannot load it, so parity was not checked.")
        return None

    def predict(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        used = (0, rounds)
        found = booster.inplace_predict(rows, iteration_range=used, validate_features=False)
        return np.asarray(found)

    return predict
