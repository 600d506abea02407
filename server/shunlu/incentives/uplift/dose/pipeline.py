"""From a trial of doses to a saved model: cross-fit, refit and export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from shunlu.incentives.uplift.balance import Balance, measure_balance
from shunlu.incentives.uplift.cross_fitted import value_columns
from shunlu.incentives.uplift.dose.effects import Effects, measure_effects
from shunlu.incentives.uplift.dose.export import export
from shunlu.incentives.uplift.dose.fitting import DoseResponse, Observations, fit_response
from shunlu.incentives.uplift.dose.reading import DoseData, DoseTrial
from shunlu.incentives.uplift.dose.rows import CurveForm, DoseConfig, DoseRows
from shunlu.incentives.uplift.dose.spline import Spline, dose_name
from shunlu.incentives.uplift.dose.weights import mix_weights
from shunlu.incentives.uplift.task import SLIGHT_DISTANCE
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows
from shunlu.incentives.uplift_model import DOSE_LAYOUT_VERSION, KIND, UpliftModel, UpliftModelConfig
from shunlu.learning.importance import permutation_importance
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Manifest, Version

FITTED_ROWS, FITTED_CELLS = 200_000, 6_000_000
FEW_DOSES = 12


class Fitted(NamedTuple):
    outcome: DoseResponse
    redemption: DoseResponse | None


@dataclass(frozen=True)
class DoseStudy:
    data: DoseData
    trial: DoseTrial  # The rows that the model was fitted to.
    fitted: Fitted
    rows: DoseRows
    later: DoseRows | None
    """A model of the earlier rows gave these their terms."""
    effects: Effects
    later_effects: Effects | None
    balances: list[Balance]
    manifest: Manifest
    onnx: bytes


def uneven_features(balances: list[Balance]) -> list[str]:
    """Names the features that go with the dose within the strata, the most uneven first."""
    by_distance = sorted(balances, key=lambda each: -each.distance)
    return [e.feature for e in by_distance if e.is_uneven and e.distance > SLIGHT_DISTANCE]


def step_count(data: DoseData) -> int:
    """Returns how often `train` calls `advance`."""
    return data.whole.fold_count + (2 if data.later else 1)


def train(
    data: DoseData,
    *,
    seed: int = 0,
    columns: Mapping[str, str] = {},
    advance: Callable[[], None] = lambda: None,
) -> DoseStudy:
    limit = min(FITTED_ROWS, FITTED_CELLS // len(data.whole.schema.names))
    trial = data.whole.capped(limit, seed)
    if trial is not data.whole:
        data.notes.append(f"The model learns from a random {len(trial):,} rows.")
    config = _config(data.column, trial)
    rows, folds = _cross_fit(trial, config, seed, advance)
    fitted, later = _fit(trial, config, seed), None
    if data.later:
        earlier = fitted.outcome
        if data.earlier is not data.whole:
            earlier = _fit(data.earlier.capped(limit, seed), config, seed).outcome
        later = _rows(data.later, config, earlier.curves(data.later.features).terms)
        advance()
    onnx, parity_error = export(*fitted, config, trial)
    balances = measure_balance(trial)
    manifest = Manifest(
        kind=KIND,
        features=list(trial.schema.names),
        parameters={
            **msgspec.to_builtins(_model_config(trial, config, rows)),
            "learner": "dose",
            "settings": {"slope_deviation": fitted.outcome.slope_deviation},
            "outcome_cap": msgspec.to_builtins(trial.cap),
            "seed": seed,
            "parity_error": parity_error,
        },
        data={"rows": len(trial), "treatment_was_random": not uneven_features(balances)},
        inputs=distributions_of(trial.schema.names, trial.features, trial.schema.codes),
        columns=dict(columns),
    )
    predict = UpliftModel(Version(KIND, 0, manifest, onnx, {})).predict
    parts: dict[str, Callable[[Matrix], Matrix]] = {
        "importance": lambda features: predict(features).uplift,
        "baseline_importance": lambda features: predict(features).baseline,
    }
    for name, part in parts.items():
        manifest.metrics[name] = permutation_importance(part, trial.features, trial.schema.names)
    advance()
    effects = measure_effects(rows, fitted.outcome.rises, folds)
    later_effects = measure_effects(later, fitted.outcome.rises) if later else None
    return DoseStudy(
        data, trial, fitted, rows, later, effects, later_effects, balances, manifest, onnx
    )


def _config(column: str, trial: DoseTrial) -> DoseConfig:
    """The knots depend on no outcome, so the folds may share them."""
    spline = Spline.of(trial.doses)
    outcome = CurveForm(spline, trial.is_money, bool(trial.outcomes.min() < 0))
    redemption = None
    if trial.redeemed is not None:
        given = trial.doses[trial.doses != trial.reference]
        redemption = CurveForm(Spline.of(given) if np.ptp(given) else spline, is_money=False)
    doses = tuple(dose for dose in _default_doses(trial, spline) if dose != trial.reference)
    return DoseConfig(column, trial.reference, doses, outcome, redemption)


def _default_doses(trial: DoseTrial, spline: Spline) -> list[float]:
    """Returns all of a few doses, or else the knots. Those of a continuous dose are rounded."""
    levels, knots = np.unique(trial.doses), np.array(spline.knots)
    if len(levels) <= FEW_DOSES:
        return list(levels.tolist())
    if len(levels) > len(trial) / 10:
        unit = 10 ** (np.floor(np.log10(np.ptp(knots))) - 2)
        least, most = np.ceil(knots[0] / unit), np.floor(knots[-1] / unit)
        # The reference, or a dose that is as good as it, would be an arm with no uplift.
        knots = knots[np.abs(knots - trial.reference) > unit]
        knots = np.unique(np.round(knots / unit).clip(least, most) * unit)
    return [float(dose_name(knot)) for knot in knots]


def _model_config(trial: DoseTrial, config: DoseConfig, rows: DoseRows) -> UpliftModelConfig:
    return UpliftModelConfig(
        layout_version=DOSE_LAYOUT_VERSION,
        control=dose_name(trial.reference),
        arms=tuple(map(dose_name, config.doses)),
        outcome=trial.outcome,
        is_money=trial.is_money,
        knows_redemption=trial.redeemed is not None,
        schema=trial.schema,
        redemption_errors=tuple(rows.redemption_errors(config.doses).tolist()),
        dose=config,
    )


def _fit(trial: DoseTrial, config: DoseConfig, seed: int) -> Fitted:
    rows = Observations(trial.features, trial.doses, trial.stratum_codes, trial.outcomes)
    outcome = fit_response(rows, config.outcome, trial.schema.categorical, seed)
    if not config.redemption or trial.redeemed is None:
        return Fitted(outcome, None)
    is_given = trial.doses != trial.reference
    part, weights = trial.take(is_given), mix_weights(trial.stratum_codes, is_given)
    given = Observations(
        part.features, part.doses, part.stratum_codes, trial.redeemed[is_given], weights
    )
    return Fitted(outcome, fit_response(given, config.redemption, trial.schema.categorical, seed))


def _cross_fit(
    trial: DoseTrial, config: DoseConfig, seed: int, advance: Callable[[], None]
) -> tuple[DoseRows, Rows]:
    """Returns the rows and their folds. Each fold chooses its own direction and priors."""
    places, terms = [], []
    for train, held_out in trial.folds(seed):
        models = _fit(trial.take(train), config, seed)
        places.append(held_out)
        terms.append([each.curves(trial.features[held_out]).terms for each in models if each])
        advance()
    order = np.argsort(np.concatenate(places))
    of_outcome, *of_redemption = (np.vstack(each)[order] for each in zip(*terms, strict=True))
    rows = replace(_rows(trial, config, of_outcome), values=value_columns(trial))
    if of_redemption:
        rows = replace(rows, redeemed=trial.redeemed, redemption_terms=of_redemption[0])
    return rows, np.arange(len(places)).repeat([len(each) for each in places])[order]


def _rows(trial: DoseTrial, config: DoseConfig, terms: Floats) -> DoseRows:
    return DoseRows(config, trial.doses, trial.stratum_codes, trial.outcomes, terms)
