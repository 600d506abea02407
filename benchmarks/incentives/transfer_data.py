"""Logs, trials and test rows for transfer.py: simulated, and from a real trial."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.features.schema import Schema
from shunlu.incentives.planning.subsidy.features import query_features
from shunlu.incentives.uplift.reading import TrialColumns, read_data
from shunlu.incentives.uplift.trial import Trial
from shunlu.simulator import subsidy_market as market

HISTORY_DAYS, TEST_DAYS = 14, 7
HILLSTROM_FEATURES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]


class Datasets(NamedTuple):
    log: Trial
    trial: Trial  # In random order, so that its first rows are a smaller trial.
    test: Trial  # Randomised.
    true_probabilities: np.ndarray | None


def simulated(seed: int, log_rows: int, trial_rows: int, test_rows: int) -> Datasets:
    """Two weeks of history, with the features of `subsidy features`. The test is the next week."""
    volumes = [(log_rows + trial_rows) / HISTORY_DAYS] * HISTORY_DAYS
    log, trial = market.draw_logs(seed, market.FIRST_DAY, volumes, trial_rows)
    random = np.random.default_rng([seed, 1])
    next_week = market.FIRST_DAY.replace(day=1 + HISTORY_DAYS)
    test = market.draw_queries(random, next_week, [test_rows / TEST_DAYS] * TEST_DAYS)
    test = market.answered(test, np.ones(len(test), bool), random)

    def rows_of(queries) -> Trial:
        columns = query_features(queries, log, market.ZONE, market.points_of_interest())
        return Trial(
            Schema(tuple(columns), {}),
            tuple(f"{amount:g}" for amount in market.AMOUNTS),
            "ordered",
            False,
            np.column_stack(list(columns.values())).astype(np.float32),
            np.searchsorted(market.AMOUNTS, queries.subsidy),
            queries.ordered,
        )

    shuffled = trial[random.permutation(len(trial))]
    return Datasets(rows_of(log), rows_of(shuffled), rows_of(test), market.true_probabilities(test))


def hillstrom(folder: Path, seed: int, trial_rows: int) -> Datasets:
    """30% is the test set. The rows outside the trial are subsampled to look like a policy's log.

    That policy wrote to big spenders, and could tell some of those who would visit anyway, whom it
    left alone. No feature shows the latter, so no adjustment can undo it.
    """
    random, rows = np.random.default_rng(seed), _womens_email(folder)
    order = random.permutation(len(rows))
    ends = np.cumsum([int(0.3 * len(rows)), trial_rows])
    test, trial, rest = map(rows.take, np.split(order, ends))
    spent = rest.features[:, HILLSTROM_FEATURES.index("history")]
    written_to = np.where(spent > np.median(spent), 0.65, 0.45) - 0.15 * rest.outcomes
    probability = np.where(rest.arms == 1, written_to, 1 - written_to)
    return Datasets(
        rest.take(random.random(len(rest)) < probability / probability.max()), trial, test, None
    )


@cache
def _womens_email(folder: Path) -> Trial:
    names = ("No E-Mail", "Womens E-Mail")
    roles = TrialColumns(
        treatment="segment", control=names[0], outcome="visit", features=HILLSTROM_FEATURES
    )
    rows = read_data(folder / "uplift" / "hillstrom.csv.gz", roles).whole
    rows = rows.take(rows.rows_of(0, rows.arm_names.index(names[1])))
    return replace(rows, arms=np.minimum(rows.arms, 1), arm_names=names)
