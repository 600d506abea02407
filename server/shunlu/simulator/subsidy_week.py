"""A backtest scenario in the simulated market: a history, a model learned from it, and a future."""

from datetime import timedelta

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.backtest import HISTORY_DAYS, Scenario
from shunlu.incentives.planning.subsidy.elasticity import Elasticity
from shunlu.incentives.planning.subsidy.features import query_features
from shunlu.incentives.planning.subsidy.logistic_model import learned_probabilities
from shunlu.simulator import subsidy_market as market

START = market.FIRST_DAY + timedelta(HISTORY_DAYS)
TRIAL_SHARE = 0.2


def simulated_scenario(
    seed: int, days: int, queries_a_day: int, shock: float, model: Elasticity | None = None
) -> Scenario:
    """Each day's demand, in the history too, is randomly `shock` above or below normal.

    Without a `model`, one is learned from the history, a part of which is a randomised trial.
    """
    if model and model.amounts != market.AMOUNTS:
        theirs, ours = (", ".join(f"{a:g}" for a in x) for x in (model.amounts, market.AMOUNTS))
        message = f"has the levels {theirs}, and the simulated market has {ours}."
        raise InvalidInput("BAD_MODEL", message, "--model")
    random = np.random.default_rng(seed)
    volumes = (queries_a_day * (1 + random.choice([-shock, shock], HISTORY_DAYS + days))).tolist()
    past = market.draw_queries(random, market.FIRST_DAY, volumes[:HISTORY_DAYS])
    in_trial = random.random(len(past)) < TRIAL_SHARE
    history = market.answered(past, in_trial, random)
    if model:
        features = query_features(history, history, market.ZONE, market.points_of_interest())
        predicted = model.probabilities(features, {})
    else:
        predicted = learned_probabilities(history, in_trial, market.AMOUNTS, market.ZONE)
    future = market.draw_queries(random, START, volumes[HISTORY_DAYS:])
    return Scenario(market.AMOUNTS, history, predicted, future, market.true_probabilities(future))
