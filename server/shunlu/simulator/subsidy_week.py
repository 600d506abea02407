"""A backtest's scenario in the simulated market: a history, a model learned from it, a future."""

from datetime import timedelta

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from shunlu.errors import InvalidInput
from shunlu.incentives.training.subsidy.elasticity import Elasticity
from shunlu.incentives.training.subsidy.features import query_features
from shunlu.incentives.training.subsidy.queries import Queries
from shunlu.incentives.training.subsidy.scenario import HISTORY_DAYS, Scenario
from shunlu.learning.boosting import boost
from shunlu.simulator import subsidy_market as market
from shunlu_kernels.earth import Floats

START = market.FIRST_DAY + timedelta(HISTORY_DAYS)
TRIAL_SHARE = 0.2
# Small terms need large weights, which the penalty holds back. So slopes vary only on evidence.
_SLOPE_SCALE = 0.1


def simulated_scenario(
    seed: int, days: int, queries_a_day: int, shock: float, model: Elasticity | None = None
) -> Scenario:
    """Each day's demand, in the history too, is `shock` above or below the usual, by a coin.

    Without a `model`, one is learned from the part of the history that was a trial.
    """
    if model and model.amounts != market.AMOUNTS:
        theirs, ours = (
            ", ".join(f"{a:g}" for a in each) for each in (model.amounts, market.AMOUNTS)
        )
        message = f"has the levels {theirs}, and the simulated market has {ours}."
        raise InvalidInput("BAD_MODEL", message, "--model")
    random = np.random.default_rng(seed)
    volumes = (queries_a_day * (1 + random.choice([-shock, shock], HISTORY_DAYS + days))).tolist()
    past = market.draw_queries(random, market.FIRST_DAY, volumes[:HISTORY_DAYS])
    in_trial = random.random(len(past)) < TRIAL_SHARE
    history = market.answered(past, in_trial, random)
    features = query_features(history, history, market.ZONE, market.points_of_interest())
    believed = model.chances(features, {}) if model else _learned(features, history, in_trial)
    future = market.draw_queries(random, START, volumes[HISTORY_DAYS:])
    return Scenario(market.AMOUNTS, history, believed, future, market.true_chances(future))


def _learned(features: dict[str, Floats], history: Queries, in_trial: NDArray[np.bool_]) -> Floats:
    """Trees learn from the large log how keen a rider is, and the trial what a subsidy adds."""
    table = np.column_stack(list(features.values()))
    logged = np.column_stack([table, history.subsidy])
    fitting = lightgbm.Dataset(
        logged[~in_trial], history.ordered[~in_trial], params={"max_bin": 63}
    )
    trees = boost(fitting, 50, objective="binary", learning_rate=0.15, min_data_in_leaf=100)
    logged[:, -1] = history.subsidy.mean()
    keenness = np.asarray(trees.predict(logged, raw_score=True))
    traits = np.column_stack([4 * keenness, np.nan_to_num(StandardScaler().fit_transform(table))])

    def terms(subsidy: Floats) -> Floats:
        share = (subsidy / history.price)[:, None]
        return np.hstack([traits, 30 * share, 10 * np.sqrt(share), _SLOPE_SCALE * share * traits])

    fit = LogisticRegression(solver="newton-cholesky")
    fit.fit(terms(history.subsidy)[in_trial], history.ordered[in_trial])
    by_level = (terms(np.full(len(table), amount)) for amount in market.AMOUNTS)
    return np.column_stack([fit.predict_proba(each)[:, 1] for each in by_level])
