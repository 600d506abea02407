"""Makes an uplift model of a user's own: an outcome model, or one that predicts the uplift."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.uplift.imported_arms import Arms, UpliftRoles, arms_of
from shunlu.incentives.uplift_model import KIND, UpliftModel, UpliftModelConfig
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.importance import permutation_importance
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing import sample_rows
from shunlu.models.repository import Artifact, Manifest, Version
from shunlu.models.runtime import Model

_SAMPLE_ROWS = 2_000
_NO_BASELINE = (
    "The model gives only the uplift, so the outcome without a coupon is not known, and is written "
    "as 0. A plan counts every coupon as redeemed, which overstates its cost. For a closer cost, "
    "import it with --baseline RATE."
)
_LIKE_AN_OUTCOME = (
    "The score is taken for the uplift, but it is a probability and so never negative. If the "
    "model predicts the outcome, import it with --treatment FEATURE."
)


class _Outputs(NamedTuple):
    baseline: str
    uplift: str
    redemption: str | None = None


def uplift_artifact(
    model: ImportedModel, roles: UpliftRoles, columns: Mapping[str, str] = {}
) -> tuple[Artifact, list[str]]:
    """Returns it with notes. `columns` map its features to the columns of the user's tables."""
    arms, rows = arms_of(model, roles), sample_rows(model, _SAMPLE_ROWS)
    kept = [at for at in range(len(model.schema.names)) if at not in arms.features]
    if not kept:
        raise InvalidInput("NO_FEATURES", "the model has no feature besides the treatment.")
    names = [model.schema.names[at] for at in kept]
    schema = Schema(tuple(names), {n: c for n, c in model.schema.codes.items() if n in names})
    is_money = _is_amount(model, roles, rows)
    graph, cautions = GraphBuilder(), []
    if arms.features:
        outputs = _by_arm(graph, model, arms, kept)
    else:
        outputs = _direct(graph, model, roles.baseline, is_money=is_money)
        cautions += [_LIKE_AN_OUTCOME] if model.link == "logit" else []
        cautions += [_NO_BASELINE] if roles.baseline is None and not is_money else []
    config = UpliftModelConfig(
        control=arms.control,
        arms=arms.names,
        outcome=roles.outcome,
        is_money=is_money,
        knows_redemption=outputs.redemption is not None,
        schema=schema,
        cautions=tuple(cautions),
    )
    manifest = Manifest(
        kind=KIND,
        features=names,
        parameters={**msgspec.to_builtins(config), "learner": f"imported {model.library}"},
        inputs={name: model.inputs[name] for name in names if name in model.inputs},
        columns={ours: theirs for ours, theirs in columns.items() if ours in names},
    )
    saved = _finished(graph, outputs, len(names), len(arms.names)).SerializeToString()
    predict = UpliftModel(Version("the model", 0, manifest, saved, {})).predict
    means = predict(rows[:, kept]).uplift.mean(axis=0)
    if arms.features and not predict(rows[:, kept]).uplift.any():
        message = "the model's score is the same in every arm, so it predicts no uplift."
        raise InvalidInput("NO_UPLIFT", message, "--treatment")
    importance = permutation_importance(lambda some: predict(some).uplift, rows[:, kept], names)
    listing = ", ".join(f"{arm} {mean:+.3g}" for arm, mean in zip(arms.names, means, strict=True))
    notes = [
        arms.description,
        f"The outcome is taken for {'an amount' if is_money else 'a probability'} "
        f"(--outcome-type). The mean uplift on sample rows is: {listing}.",
        *(f"Caution: {caution}" for caution in cautions),
    ]
    if is_money and not arms.features and roles.baseline is None:
        notes.append("The outcome without a coupon is not known, and is written as 0.")
    manifest = msgspec.structs.replace(manifest, metrics={"importance": importance})
    return Artifact(manifest, saved), notes


def _is_amount(model: ImportedModel, roles: UpliftRoles, rows: NDArray[np.float32]) -> bool:
    if roles.outcome_type:
        return roles.outcome_type == "amount"
    scores = Model("the model", model.graph.SerializeToString(), model.schema.names).score(rows)
    # A regression on 0 and 1 strays a little beyond them.
    return model.link != "logit" and bool(np.quantile(np.abs(scores), 0.99) > 1.25)


def _by_arm(graph: GraphBuilder, model: ImportedModel, arms: Arms, kept: list[int]) -> _Outputs:
    """Scores a copy of the rows for each arm, and for control, in one pass."""
    width = len(model.schema.names)
    sources, settings = np.zeros(width, np.int64), np.zeros((len(arms.values), 1, width))
    sources[kept] = np.arange(len(kept))
    settings[:, 0, arms.features] = arms.values
    is_treatment = graph.constant(np.isin(np.arange(width), arms.features), bool)
    widened = graph.add("Gather", "features", graph.constant(sources, np.int64), axis=1)
    copies = graph.add("Where", is_treatment, graph.constant(settings), widened)
    rows = graph.add("Reshape", copies, graph.constant([-1, width], np.int64))
    scores = graph.include(model.graph, features=rows)["score"]
    by_arm = graph.add("Reshape", scores, graph.constant([len(settings), -1], np.int64))
    baseline = graph.add("Gather", by_arm, graph.constant(0, np.int64))
    treated = graph.add("Gather", by_arm, graph.constant(np.arange(1, len(settings)), np.int64))
    return _Outputs(baseline, graph.add("Transpose", graph.add("Sub", treated, baseline)))


def _direct(
    graph: GraphBuilder, model: ImportedModel, baseline: float | None, *, is_money: bool
) -> _Outputs:
    def constant_like(values: str, number: float) -> str:
        return graph.add("Expand", graph.constant(number), graph.add("Shape", values))

    if baseline is not None and not (np.isfinite(baseline) and (is_money or 0 <= baseline <= 1)):
        wanted = "a number" if is_money else "a probability, from 0 to 1"
        raise InvalidInput("BAD_SETTING", f"{baseline} is not {wanted}.", "--baseline")
    score = graph.include(model.graph, features="features")["score"]
    uplift = graph.add("Unsqueeze", score, graph.constant([1], np.int64))
    # Without this, a plan would take the uplift alone for the rate of redemption, and overspend.
    always = constant_like(uplift, 1) if baseline is None and not is_money else None
    return _Outputs(constant_like(score, baseline or 0), uplift, always)


def _finished(graph: GraphBuilder, outputs: _Outputs, width: int, arms: int) -> onnx.ModelProto:
    declared = [
        rows_of(
            graph.add("Identity", value, output=name),
            TensorProto.FLOAT,
            *([] if name == "baseline" else [arms]),
        )
        for name, value in outputs._asdict().items()
        if value
    ]
    return graph.model("uplift", [rows_of("features", TensorProto.FLOAT, width)], declared)
