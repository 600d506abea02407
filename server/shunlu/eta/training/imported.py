"""Makes an ETA model of a user's own, whose output is the total in seconds."""

from collections.abc import Sequence
from math import isnan

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.eta import files, realtime
from shunlu.eta.config import KIND, EtaModelConfig
from shunlu.eta.features import OrderFeatures, attribute_keys
from shunlu.eta.inputs import DERIVED, column_of
from shunlu.eta.model import EtaModel
from shunlu.eta.predictors import Matrix
from shunlu.eta.replay import Delivery, events_of, replay_features
from shunlu.eta.stages import DELIVERED, MILESTONES, PLACED
from shunlu.eta.table_checks import input_differences
from shunlu.eta.training.conformal import CalibrationRows, calibration_sample, calibrations_of
from shunlu.eta.training.durations import MIN_DELIVERIES
from shunlu.eta.training.imported_names import GROUPS, served_names
from shunlu.eta.training.masks import calibrated_inputs, columns_of, hidden_by
from shunlu.features.schema import Schema
from shunlu.learning.explaining import exact_explainer, surrogate_explainer
from shunlu.learning.importance import permutation_importance
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.sampling import sample_rows
from shunlu.learning.promotion import training_period
from shunlu.models.distribution import Distribution
from shunlu.models.repository import Arrays, Artifact, Manifest, Version
from shunlu.models.runtime import Model
from shunlu.roads.network import Roads
from shunlu.tables import ReadOptions, TableSource
from shunlu.zones import time_zone

_SAMPLE_ROWS = 5000
# A model of minutes, or of a logarithm, gives under this, and errs by more than this factor.
_LEAST_USUAL_TOTAL_S, _OTHER_UNIT_FACTOR = 150, 10
_IN_SECONDS = "An ETA model gives the total in seconds, and not in minutes or as a logarithm."


def read_calibration(
    path: TableSource, reading: ReadOptions, model: ImportedModel
) -> tuple[list[Delivery], str]:
    """Reads deliveries with the model's attributes. Returns them and their time zone, or ""."""
    keys = attribute_keys(served_names(model)[0])
    files.check_renames(reading, None, None, keys)
    return files.read_deliveries(path, reading, attributes=keys)


def eta_artifact(
    model: ImportedModel,
    *,
    timezone: str,
    calibration: Sequence[Delivery] = (),
    roads: Roads | None = None,
) -> tuple[Artifact, list[str]]:
    """Returns it with notes. `calibration` are finished deliveries that it did not train on."""
    if model.link == "logit":
        message = "the model gives a probability, and an ETA model gives the total in seconds."
        raise InvalidInput("UNSUPPORTED_MODEL", message)
    names, notes = served_names(model)
    ours = dict(zip(model.schema.names, names, strict=True))
    schema = Schema(tuple(names), {ours[name]: c for name, c in model.schema.codes.items()})
    needs = [realtime.FEATURES[name] for name in names if name in realtime.FEATURES]
    config = EtaModelConfig(
        timezone=time_zone(timezone, "--timezone").key,
        milestones=[PLACED, DELIVERED],
        vocabulary=schema,
        is_imported=True,
        detour_factor=0,
        signals=frozenset([MILESTONES[PLACED]]).union(*needs),
        feature_groups=_groups(names),
        has_attention=False,
        learners={"total": model.library},
        trained_until_s=0,
    )
    inputs = {
        name: model.inputs.get(theirs, Distribution(is_categorical=name in schema.codes))
        for theirs, name in ours.items()
        if column_of(name) or name in DERIVED
    }
    manifest = Manifest(kind=KIND, features=names, parameters=_stored(config), inputs=inputs)
    onnx = model.graph.SerializeToString()
    score = Model("the model", onnx, names).score
    if calibration:
        served = EtaModel(Version("the model", 0, manifest, onnx, {}))
        manifest, rows = _calibrated(served, calibration, roads, notes)
    else:
        rows = sample_rows(model, _SAMPLE_ROWS)
        notes.append(
            "With no deliveries to calibrate on, the p50 and the p90 are only the model's own "
            "output, and every estimate has the fallback UNCALIBRATED."
        )
        if (usual_s := np.median(score(rows))) < _LEAST_USUAL_TOTAL_S:
            notes.append(f"Caution: its median output is only {usual_s:.3g}. {_IN_SECONDS}")
    metrics = manifest.metrics | {"importance": permutation_importance(score, rows, names)}
    arrays: Arrays
    if model.forest and model.link == "identity":
        arrays = exact_explainer(model.forest, "identity")
    else:
        arrays = surrogate_explainer(rows, score(rows), schema.categorical, "identity")
    return Artifact(msgspec.structs.replace(manifest, metrics=metrics), onnx, arrays), notes


def _groups(names: Sequence[str]) -> frozenset[str]:
    return frozenset(group for group, its in GROUPS.items() if set(its) & set(names))


def _stored(config: EtaModelConfig) -> dict[str, object]:
    stored: dict[str, object] = msgspec.to_builtins(config, order="deterministic")
    return stored


def _calibrated(
    model: EtaModel, deliveries: Sequence[Delivery], roads: Roads | None, notes: list[str]
) -> tuple[Manifest, Matrix]:
    """Returns the calibrated manifest, and the deliveries' features. It adds to the notes."""
    end, rows, actual_s = _finished(model, deliveries, roads, notes)
    notes += input_differences(model, rows).values()
    if "road_s" in model.manifest.features and not roads:
        notes.append("The calibration has no --roads, so road_s was blank in it.")
    matrix = model.matrix(rows, replay_features(events_of(deliveries), rows, model.signals))
    predictor = model.predictor
    is_finite = np.isfinite(predictor.seconds(matrix, [])[:, 0])
    if is_finite.sum() < MIN_DELIVERIES:
        raise InvalidInput("BAD_MODEL", "the model gives no finite time for those deliveries.")
    if not is_finite.all():
        notes.append(f"Set aside {(~is_finite).sum():,} deliveries that get no finite time.")
    sample = calibration_sample(np.where(is_finite, actual_s, np.nan))

    def outcomes(missing: frozenset[str]) -> CalibrationRows:
        masked = matrix[sample]
        masked[:, np.isin(predictor.names, columns_of(hidden_by(missing), GROUPS))] = np.nan
        total_s, spread_s = np.nan_to_num(predictor.seconds(masked, [])).clip(0).astype(float).T
        return CalibrationRows(actual_s[sample], total_s, spread_s)

    columns = model.inputs.columns([row.order for row in rows], [row.values for row in rows])
    seen = model.inputs.distributions(columns, list(model.config.vocabulary.codes))
    inputs = {name: _merged(known, seen[name]) for name, known in model.manifest.inputs.items()}
    placed_s, whole = [row.order.placed_s for row in rows], outcomes(frozenset())
    _check_unit(whole)
    config = msgspec.structs.replace(
        model.config,
        milestones=[PLACED, end],
        calibrations=calibrations_of(outcomes, calibrated_inputs(model.expected_inputs, inputs)),
    )
    mae_s = float(np.abs(whole.actual_s - whole.total_s).mean())
    median_mae_s = np.abs(actual_s - np.median(actual_s)).mean()
    notes.append(
        f"The p50 and the p90 are calibrated on {len(sample):,} deliveries, from placed_at to "
        f"{MILESTONES[end]}_at. The mean absolute error there is {mae_s:,.0f} s, against "
        f"{median_mae_s:,.0f} s for their median."
    )
    manifest = msgspec.structs.replace(
        model.manifest,
        parameters=_stored(config),
        data={"deliveries": len(rows), **training_period([0, max(placed_s)])},
        metrics={"mae_s": {"total": mae_s}},
        inputs=inputs,
    )
    return manifest, predictor.features(matrix[is_finite])


def _check_unit(rows: CalibrationRows) -> None:
    predicted_s, actual_s = np.median(rows.total_s), np.median(rows.actual_s)
    if max(predicted_s, actual_s) > _OTHER_UNIT_FACTOR * min(predicted_s, actual_s):
        message = (
            f"the model's median output is {predicted_s:,.1f}, and the median delivery took "
            f"{actual_s:,.0f} s. {_IN_SECONDS}"
        )
        raise InvalidInput("UNSUPPORTED_MODEL", message)


def _merged(known: Distribution, seen: Distribution) -> Distribution:
    """The model's own file has the range of its training set, and the deliveries have the rest."""
    if known.shares or not seen.shares:
        return known
    lows, highs = ([getattr(d, end) for d in (known, seen)] for end in ("low", "high"))
    low, high = min(x for x in lows if x is not None), max(x for x in highs if x is not None)
    return msgspec.structs.replace(seen, low=low, high=high)


def _finished(
    model: EtaModel, deliveries: Sequence[Delivery], roads: Roads | None, notes: list[str]
) -> tuple[int, list[OrderFeatures], np.ndarray]:
    """Returns the last milestone that enough deliveries have, and their features and totals."""
    deliveries = sorted(deliveries, key=lambda each: each.order.placed_s)
    extracted = model.extract_each([each.order for each in deliveries], roads)
    if errors := [each for each in extracted if isinstance(each, InvalidInput)]:
        notes.append(f"Set aside {len(errors):,} deliveries, such as for {errors[0]}")
    for end in range(DELIVERED, PLACED, -1):
        pairs = [
            (row, each.times_s[end] - each.times_s[PLACED])
            for each, row in zip(deliveries, extracted, strict=True)
            if isinstance(row, OrderFeatures) and not isnan(each.times_s[end])
        ]
        if len(pairs) >= MIN_DELIVERIES:
            return end, [row for row, _ in pairs], np.array([total_s for _, total_s in pairs])
    message = f"calibration needs {MIN_DELIVERIES} usable deliveries that have a later time."
    raise InvalidInput("NO_ROWS", " ".join([message, *notes[-1:][: len(errors)]]))
