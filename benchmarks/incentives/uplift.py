"""Every uplift learner, and the automatic choice, on three public data sets.

Run as `python -m benchmarks.incentives.uplift DATA [hillstrom] [gerber-green] [ihdp]`. The choice
is made, and the model is saved, without the test rows. The row `automatic` is the choice among all
the learners, run in ONNX Runtime. The row `default` is the choice among the default learners.
"""

import argparse
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from econml.metalearners import XLearner
from lightgbm import LGBMRegressor
from sklearn.model_selection import train_test_split

from shunlu.incentives.uplift import findings
from shunlu.incentives.uplift.comparison import choose, fit_calibrated
from shunlu.incentives.uplift.design import fit_design
from shunlu.incentives.uplift.learners import LEARNERS, candidates
from shunlu.incentives.uplift.pipeline import train
from shunlu.incentives.uplift.reading import TrialColumns, TrialData, read_data
from shunlu.incentives.uplift.trial import Trial
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.learning.selection import installed
from shunlu.models.repository import Version
from shunlu.tables import Column, read_table

IHDP_TARGET = 0.80
PEER = "econml's X-learner"
PEER_TREES = {"n_estimators": 100, "learning_rate": 0.05, "num_leaves": 8, "n_jobs": 1}


def every_uplift(training: Trial, test: Trial, seed: int) -> tuple[str, dict[str, np.ndarray]]:
    """Returns the learner that was chosen, and each learner's uplifts for the test rows."""
    study = train(TrialData(training, training, None, []), installed(LEARNERS), seed=seed)
    model = UpliftModel(Version("uplift", 0, study.manifest, study.onnx, {}))
    uplifts = {"automatic": model.predict(test.features).uplift[:, 0]}
    for name, slopes in study.comparison.slopes.items():
        fitted, calibration = fit_calibrated(study.task, LEARNERS[name].fit, slopes)
        uplifts[name] = calibration.uplifts(fitted.predict(test.features))[:, 0]
    # A learner's cross-fitted result does not depend on which others are compared with it.
    by_default = choose({name: study.comparison.results[name] for name in candidates([])})
    uplifts["default"] = uplifts[by_default]

    design = fit_design(training.features, training.schema.categorical)
    least = int(np.clip(len(training) / 100, 10, 200))
    peer = XLearner(models=LGBMRegressor(**PEER_TREES, min_child_samples=least, verbose=-1))
    peer.fit(training.outcomes, training.arms, X=design.of(training.features))
    choices = f"{study.chosen} (by default {by_default})"
    return choices, uplifts | {PEER: peer.effect(design.of(test.features))}


def on_two_cores(splits: list[tuple[Trial, Trial, int]]) -> tuple[Counter, list[dict]]:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(min(2, len(splits)), multiprocessing.get_context("spawn")) as pool:
        choices, uplifts = zip(*pool.map(every_uplift, *zip(*splits, strict=True)), strict=True)
    return Counter(choices), list(uplifts)


def qini_coefficient(trial: Trial, scores: np.ndarray) -> float:
    """Computes it exactly, at each distinct score, independently of the report's code."""

    def above_random(scores: np.ndarray) -> float:
        ranks = np.unique(-scores, return_inverse=True)[1] + 1
        treated, outcomes = trial.arms, trial.outcomes
        nt, nc, yt, yc = (
            np.bincount(ranks, part).cumsum()
            for part in (treated, 1 - treated, outcomes * treated, outcomes * (1 - treated))
        )
        curve = yt - yc * nt / np.maximum(nc, 1)
        return np.trapezoid(curve, nt + nc) - curve[-1] * len(trial) / 2

    return above_random(scores) / above_random(trial.outcomes * (2 * trial.arms - 1))


def hillstrom(folder: Path, repeats: int) -> None:
    known = ["recency", "history_segment", "history", "mens", "womens"]
    known += ["zip_code", "newbie", "channel"]
    roles = TrialColumns(treatment="segment", control="No E-Mail", outcome="visit", features=known)
    trial = read_data(folder / "hillstrom.csv.gz", roles).whole
    womens = trial.arm_names.index("Womens E-Mail")
    trial = trial.take(trial.rows_of(0, womens))
    trial = replace(trial, arms=trial.arms // womens, arm_names=("No E-Mail", "Womens E-Mail"))
    rows, strata, splits = np.arange(len(trial)), 2 * trial.arms + trial.outcomes, []
    for seed in range(repeats):
        parts = train_test_split(rows, test_size=0.3, random_state=seed, stratify=strata)
        splits.append((*map(trial.take, parts), seed))
    chosen, uplifts = on_two_cores(splits)
    tests = [(test, each) for (_, test, _), each in zip(splits, uplifts, strict=True)]
    qinis = {n: np.array([qini_coefficient(t, each[n]) for t, each in tests]) for n in uplifts[0]}
    print(f"Hillstrom, women's e-mail, visits; {len(splits)} splits. Chosen: {tally(chosen)}.")
    print("Intervals are over the splits, which share rows, so they are on the narrow side.")
    markdown(
        ["learner", "Qini", "less response", f"less {PEER}"],
        *(
            [
                name,
                f"{bootstrap_mean(each):.3f}",
                *(f"{bootstrap_mean(each - qinis[other]):+.3f}" for other in ("response", PEER)),
            ]
            for name, each in qinis.items()
        ),
    )
    lead, by_peer = (bootstrap_mean(qinis["automatic"] - qinis[n]) for n in ("response", PEER))
    gap = bootstrap_mean(qinis["default"] - qinis["automatic"])
    print(f"The choice among the default learners, less the choice among all: {gap:+.4f}.")
    print(f"Target: beats response. {lead:+.3f}: {verdict(lead.low > 0)}.")
    print(f"Target: no worse than {PEER}. {by_peer:+.3f}: {verdict(by_peer.high >= 0)}.\n")


def gerber_green(folder: Path) -> None:
    known = ["sex", "yearofbirth", "primary2004", "hhsize"]
    roles = TrialColumns(
        treatment="messages", control="Control", outcome="primary2006", features=known
    )
    study = train(read_data(folder / "gerber_green.csv.gz", roles), installed(LEARNERS))
    print("Gerber-Green, as the report has it. Households were randomised, but have no id here,")
    print("so the intervals are on the narrow side.", *findings.findings(study), sep="\n")
    markdown(*findings.learners_table(study.comparison, study.chosen))


def ihdp(folder: Path, repeats: int) -> None:
    path, known = folder / "ihdp.csv.gz", [f"x{number}" for number in range(1, 26)]
    roles = TrialColumns(treatment="treatment", control="0", outcome="y_factual", features=known)
    trial = read_data(path, roles).whole
    columns = [Column(name, "number") for name in ("mu0", "mu1", "replication")]
    table = read_table(path, columns, timezone="UTC")
    truth = table.numbers("mu1") - table.numbers("mu0")
    splits, truths = [], []
    for replication in range(1, repeats + 1):
        rows = np.flatnonzero(table.numbers("replication") == replication)
        training, test = train_test_split(rows, test_size=0.1, random_state=replication)
        splits.append((trial.take(training), trial.take(test), replication))
        truths.append(truth[test])
    chosen, uplifts = on_two_cores(splits)
    errors = [
        {name: np.mean((uplift - true) ** 2) ** 0.5 for name, uplift in each.items()}
        for each, true in zip(uplifts, truths, strict=True)
    ]
    print(f"IHDP (simulated outcomes), √PEHE on a held-out tenth. Chosen: {tally(chosen)}.")
    markdown(
        ["learner", f"median of {len(errors)}", "lower quartile", "upper quartile"],
        *(
            [name, *(f"{q:.2f}" for q in np.quantile([e[name] for e in errors], [0.5, 0.25, 0.75]))]
            for name in errors[0]
        ),
    )
    gap = bootstrap_mean(np.array([each["default"] - each["automatic"] for each in errors]))
    print(f"The choice among the default learners, less the choice among all: {gap:+.3f}.")
    median = np.median([each["automatic"] for each in errors])
    print(f"Target: at most {IHDP_TARGET:.2f}. {median:.2f}: {verdict(median <= IHDP_TARGET)}.\n")


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def tally(chosen: Counter) -> str:
    return ", ".join(f"{name} {count}×" for name, count in chosen.most_common())


def markdown(header: list[str], *rows: list[str]) -> None:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    print("", *lines, "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("names", nargs="*", help="default: all three")
    parser.add_argument("--repeats", type=int, default=10, help="splits, or replications")
    arguments = parser.parse_args()
    folder = arguments.data / "uplift"
    studies = {
        "hillstrom": lambda: hillstrom(folder, arguments.repeats),
        "gerber-green": lambda: gerber_green(folder),
        "ihdp": lambda: ihdp(folder, arguments.repeats),
    }
    for name in arguments.names or studies:
        studies[name]()


if __name__ == "__main__":
    main()
