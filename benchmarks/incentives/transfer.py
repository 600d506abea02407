"""Transfer learning against its baselines, at three sizes of trial.

Run as `python -m benchmarks.incentives.transfer DATA [simulated] [hillstrom]`. Seeds from 0 are for
reporting. Settings and the default were chosen on seeds from 100.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import lightgbm
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.incentives.transfer_data import Datasets, hillstrom, simulated
from shunlu.incentives.uplift.transfer import DEFAULT, neural
from shunlu.incentives.uplift.transfer.linear import INTERCEPTS_ONLY, linear
from shunlu.incentives.uplift.transfer.neural import LOG_SIZE, TRIAL_SIZE, fit_tree_model, split
from shunlu.incentives.uplift.trial import Trial
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import bootstrap_mean

TRIAL_ROWS = {"simulated": (1_000, 4_000, 16_000), "hillstrom": (500, 2_000, 8_000)}
LOG_ROWS, TEST_ROWS = 50_000, 5_000
Predict = Callable[[np.ndarray], np.ndarray]  # From features to probabilities by level.


def models(datasets: Datasets, sizes: list[int], seed: int) -> Iterator[tuple[int, str, Predict]]:
    """The product's own stages, with what depends on the log alone done once."""
    log = datasets.log
    of_log = fit_tree_model(log, LOG_SIZE, seed)
    pre_trained = neural.pre_train((of_log,), log, seed)
    observational = alone(pre_trained, log)
    fine_tune = linear(log, seed)
    for size in sizes:
        trial = datasets.trial.take(np.arange(size))
        of_trial, both = fit_tree_model(trial, TRIAL_SIZE, seed), pooled(log, trial)
        for name, network in (
            ("transfer", neural.pre_train((of_log, of_trial), log, seed)),
            ("transfer-one-tree", pre_trained),
        ):
            yield size, name, neural.fine_tune(network, trial, seed).probabilities().predict
        yield size, "transfer-linear", fine_tune(trial).predict
        yield size, "randomised only", alone(neural.pre_train((of_trial,), trial, seed), trial)
        yield size, "observational only", observational
        of_both = fit_tree_model(both, LOG_SIZE, seed)
        yield size, "pooled", alone(neural.pre_train((of_both,), both, seed), both)
        yield size, "boosting, trial", boosted(trial, np.ones(size), seed)
        yield size, "boosting, both", boosted(both, np.arange(len(both)) >= len(log), seed)


def alone(trained: neural.TransferModel, rows: Trial) -> Predict:
    """The network as it is after one source, with a monotone head like the others'."""
    network = trained.network.for_fine_tuning()
    neural.update_head(network, neural.arrays_of(trained.inputs, rows), rows, INTERCEPTS_ONLY)
    return replace(trained, network=network).probabilities().predict


def pooled(log: Trial, trial: Trial) -> Trial:
    names = ("features", "arms", "outcomes")
    return replace(log, **{n: np.concatenate([getattr(log, n), getattr(trial, n)]) for n in names})


def boosted(rows: Trial, in_trial: np.ndarray, seed: int) -> Predict:
    """LightGBM, monotone in the trial's level. The log's level is a feature of its own."""
    levels = np.column_stack([in_trial, rows.arms * in_trial, rows.arms * (1 - in_trial)])
    table = np.hstack([rows.features, levels], dtype=np.float32)
    training, validation = (
        lightgbm.Dataset(
            table[part], rows.outcomes[part], categorical_feature=rows.schema.categorical
        )
        for part in split(rows, seed)
    )
    trees = boost(
        training,
        400,
        validation,
        objective="binary",
        monotone_constraints=[0] * rows.features.shape[1] + [0, 1, 0],
        num_leaves=8,
        min_data_in_leaf=int(np.clip(len(rows) / 200, 20, 100)),
        lambda_l2=5,
        max_bin=63,
        early_stopping_round=20,
        seed=seed,
    )

    def at(features: np.ndarray, level: int) -> np.ndarray:
        more = np.tile([1, level, 0], (len(features), 1))
        return trees.predict(np.hstack([features, more]), num_threads=1)

    return lambda features: np.column_stack([at(features, a) for a in range(len(rows.arm_names))])


def figures(datasets: Datasets, probabilities: np.ndarray) -> dict[str, float]:
    """In points. AUUC is the area under the uplift curve, as the mean over the levels."""
    test, uplifts = datasets.test, probabilities[:, 1:] - probabilities[:, :1]
    if datasets.true_probabilities is None:
        is_treated = test.arms == 1
        effect = test.outcomes[is_treated].mean() - test.outcomes[~is_treated].mean()
        return {
            "AUUC": 100 * observed_auuc(is_treated, test.outcomes, uplifts[:, 0]),
            "error of the mean uplift": 100 * abs(uplifts.mean() - effect),
        }
    truth = datasets.true_probabilities[:, 1:] - datasets.true_probabilities[:, :1]
    ranked = np.take_along_axis(truth, np.argsort(-uplifts, axis=0, kind="stable"), axis=0)
    return {
        "AUUC": 100 * ranked.cumsum(axis=0).mean() / len(truth),
        "RMSE of uplift": 100 * np.mean((uplifts - truth) ** 2) ** 0.5,
        "RMSE of probability": 100
        * np.mean((probabilities - datasets.true_probabilities) ** 2) ** 0.5,
    }


def observed_auuc(is_treated: np.ndarray, outcomes: np.ndarray, scores: np.ndarray) -> float:
    order = np.argsort(-scores, kind="stable")
    treated, control = (
        (outcomes * arm)[order].cumsum() / np.maximum(arm[order].cumsum(), 1)
        for arm in (is_treated, ~is_treated)
    )
    return float(np.mean((treated - control) * np.arange(1, len(order) + 1) / len(order)))


def run(name: str, data: Path, scale: float, seed: int) -> dict[tuple[int, str], dict[str, float]]:
    threadpool_limits(1)
    sizes = [int(rows * scale) for rows in TRIAL_ROWS[name]]
    if name == "simulated":
        datasets = simulated(seed, int(LOG_ROWS * scale), sizes[-1], TEST_ROWS)
    else:
        datasets = hillstrom(data, seed, sizes[-1])
    return {
        (size, model): figures(datasets, predict(datasets.test.features))
        for size, model, predict in models(datasets, sizes, seed)
    }


def show(name: str, runs: list[dict[tuple[int, str], dict[str, float]]]) -> None:
    """Intervals are over the seeds. Those of Hillstrom share rows, so they are narrow."""
    columns = list(next(iter(runs[0].values())))
    header = ["trial rows", "model", *columns, "AUUC less the default's"]
    print(f"\n{name}, {len(runs)} seeds, in points\n\n| {' | '.join(header)} |")
    print("|---" * len(header) + "|")
    for size, model in runs[0]:
        values = {c: np.array([each[size, model][c] for each in runs]) for c in columns}
        lead = values["AUUC"] - [each[size, DEFAULT]["AUUC"] for each in runs]
        cells = [f"{bootstrap_mean(each):.2f}" for each in values.values()]
        print(f"| {size:,} | {model} | {' | '.join(cells)} | {bootstrap_mean(lead):+.3f} |")
    print(f"\nOver all sizes. Target: the default, {DEFAULT}, is the best or level with it.")
    for column in columns:
        by_model = {
            model: np.mean(
                [[each[key][column] for key in each if key[1] == model] for each in runs], axis=1
            )
            for _, model in runs[0]
        }
        best = (max if column == "AUUC" else min)(by_model, key=lambda m: by_model[m].mean())
        gap = bootstrap_mean(by_model[DEFAULT] - by_model[best])
        print(f"{column}: {best} is best. The default differs by {gap:+.3f}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("names", nargs="*", help="default: both")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="of the rows, for a quick try")
    parser.add_argument("--processes", type=int, default=2)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    with ProcessPoolExecutor(given.processes, get_context("spawn")) as pool:
        for name in given.names or TRIAL_ROWS:
            show(name, list(pool.map(partial(run, name, given.data, given.scale), seeds)))


if __name__ == "__main__":
    main()
