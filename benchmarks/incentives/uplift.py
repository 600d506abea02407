"""Every uplift learner on three public data sets, and the default on a simulated rare outcome.

Run as `python -m benchmarks.incentives.uplift DATA [hillstrom] [gerber-green] [ihdp] [rare]`.
Models are chosen and saved without the test rows. The row `default` is what `uplift train` saves,
and `all` is its choice among all the learners. `--default-only` leaves the other learners out.
"""

import argparse
import multiprocessing
import os
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from econml.metalearners import XLearner
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import train_test_split

from benchmarks.incentives.rare_outcome import probabilities, rare_trial
from shunlu.incentives.uplift import findings
from shunlu.incentives.uplift.comparison import fit_calibrated
from shunlu.incentives.uplift.design import fit_design
from shunlu.incentives.uplift.learners import LEARNERS, candidates
from shunlu.incentives.uplift.outliers import DEFAULT_QUANTILE, fit_cap
from shunlu.incentives.uplift.pipeline import Study, train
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
T_LEARNERS = {
    "LightGBM T-learner, 8 leaves": (200, 0.03, 8, 200, 10),
    "LightGBM T-learner, 4 leaves": (100, 0.05, 4, 500, 50),
}
T_SETTINGS = "n_estimators", "learning_rate", "num_leaves", "min_child_samples", "reg_lambda"
HILLSTROM_FEATURES = ["recency", "history_segment", "history", "mens", "womens"]
HILLSTROM_FEATURES += ["zip_code", "newbie", "channel"]
IHDP_FEATURES = [f"x{number}" for number in range(1, 26)]


def saved_uplifts(study: Study, test: Trial) -> np.ndarray:
    model = UpliftModel(Version("uplift", 0, study.manifest, study.onnx, {}))
    return model.predict(test.features).uplift[:, 0]


def every_uplift(
    others: list[str], training: Trial, test: Trial, seed: int
) -> tuple[str, dict[str, np.ndarray]]:
    """Returns the learner that was chosen, and each learner's uplifts for the test rows."""
    data = TrialData(training, training, None, [])
    study = train(data, candidates([]), seed=seed)
    uplifts = {"default": saved_uplifts(study, test)}
    if others:
        study = train(data, others, seed=seed)
        uplifts["all"] = saved_uplifts(study, test)
    for name in others or ["response"]:
        slopes = study.comparison.slopes[name]
        fitted, calibration = fit_calibrated(study.task, LEARNERS[name].fit, slopes)
        uplifts[name] = calibration.uplifts(fitted.predict(test.features))[:, 0]

    design = fit_design(training.features, training.schema.categorical)
    least = int(np.clip(len(training) / 100, 10, 200))
    peer = XLearner(models=LGBMRegressor(**PEER_TREES, min_child_samples=least, verbose=-1))
    peer.fit(training.outcomes, training.arms, X=design.of(training.features))
    return study.chosen, uplifts | {PEER: peer.effect(design.of(test.features))}


def on_two_cores(
    others: list[str], splits: list[tuple[Trial, Trial, int]]
) -> tuple[Counter, list[dict]]:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(min(2, len(splits)), multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(every_uplift, others), *zip(*splits, strict=True))
        choices, uplifts = zip(*results, strict=True)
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


def hillstrom(folder: Path, others: list[str], repeats: int) -> None:
    roles = TrialColumns(
        treatment="segment", control="No E-Mail", outcome="visit", features=HILLSTROM_FEATURES
    )
    trial = read_data(folder / "hillstrom.csv.gz", roles).whole
    womens = trial.arm_names.index("Womens E-Mail")
    trial = trial.take(trial.rows_of(0, womens))
    trial = replace(trial, arms=trial.arms // womens, arm_names=("No E-Mail", "Womens E-Mail"))
    rows, strata, splits = np.arange(len(trial)), 2 * trial.arms + trial.outcomes, []
    for seed in range(repeats):
        parts = train_test_split(rows, test_size=0.3, random_state=seed, stratify=strata)
        splits.append((*map(trial.take, parts), seed))
    chosen, uplifts = on_two_cores(others, splits)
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
    lead, by_peer = (bootstrap_mean(qinis["default"] - qinis[n]) for n in ("response", PEER))
    if others:
        gap = bootstrap_mean(qinis["default"] - qinis["all"])
        print(f"The default, less the choice among all: {gap:+.4f}.")
    print(f"Target: beats response. {lead:+.3f}: {verdict(lead.low > 0)}.")
    print(f"Target: no worse than {PEER}. {by_peer:+.3f}: {verdict(by_peer.high >= 0)}.\n")


def gerber_green(folder: Path, others: list[str]) -> None:
    known = ["sex", "yearofbirth", "primary2004", "hhsize"]
    roles = TrialColumns(
        treatment="messages", control="Control", outcome="primary2006", features=known
    )
    study = train(read_data(folder / "gerber_green.csv.gz", roles), candidates(others))
    print("Gerber-Green, as the report has it. Households were randomised, but have no id here,")
    print("so the intervals are on the narrow side.", *findings.findings(study), sep="\n")
    markdown(*findings.learners_table(study.comparison, study.chosen))


def ihdp(folder: Path, others: list[str], repeats: int) -> None:
    path, known = folder / "ihdp.csv.gz", IHDP_FEATURES
    roles = TrialColumns(treatment="treatment", control="0", outcome="y_factual", features=known)
    trial = read_data(path, replace(roles, cap_quantile=1)).whole
    columns = [Column(name, "number") for name in ("mu0", "mu1", "replication")]
    table = read_table(path, columns, timezone="UTC")
    truth = table.numbers("mu1") - table.numbers("mu0")
    splits, truths = [], []
    for replication in range(1, repeats + 1):
        rows = np.flatnonzero(table.numbers("replication") == replication)
        training, test = train_test_split(rows, test_size=0.1, random_state=replication)
        learnt = trial.take(training)  # It is capped as it would be in a file of its own.
        if cap := fit_cap(learnt.outcomes, training, DEFAULT_QUANTILE):
            print(f"Replication {replication} has {cap.capped_rows} capped rows.")
            learnt = replace(learnt, outcomes=cap.applied(learnt.outcomes))
        splits.append((learnt, trial.take(test), replication))
        truths.append(truth[test])
    chosen, uplifts = on_two_cores(others, splits)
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
    print("The default, by replication:", *(f"{each['default']:.2f}" for each in errors))
    if others:
        gap = bootstrap_mean(np.array([each["default"] - each["all"] for each in errors]))
        print(f"The default, less the choice among all: {gap:+.3f}.")
    median = np.median([each["default"] for each in errors])
    print(f"Target: at most {IHDP_TARGET:.2f}. {median:.2f}: {verdict(median <= IHDP_TARGET)}.\n")


def rare(repeats: int) -> None:
    shares = defaultdict(list)
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        training, users = rare_trial(100_000, seed, random), rare_trial(50_000, seed, random)
        study = train(TrialData(training, training, None, []), candidates([]))
        uplifts = {"default": saved_uplifts(study, users)}
        for name, values in T_LEARNERS.items():
            peer = LGBMClassifier(
                **dict(zip(T_SETTINGS, values, strict=True)), n_jobs=1, verbose=-1
            )
            control, treated = (
                peer.fit(arm.features, arm.outcomes).booster_.predict(users.features)
                for arm in (training.take(training.rows_of(each)) for each in (0, 1))
            )
            uplifts[name] = treated - control
        # Each user is in both arms with their expected outcome, so the test has no luck in it.
        truth = probabilities(users.features, seed)
        test = replace(users, arms=np.tile([0, 1], len(users)), outcomes=truth.ravel())
        best = qini_coefficient(test, np.diff(truth).repeat(2))
        for name, scores in uplifts.items():
            shares[name].append(qini_coefficient(test, scores.repeat(2)) / best)
    print(f"A rare outcome with sure buyers (simulated): {repeats} trials of 100,000 rows.")
    leads = {name: bootstrap_mean(np.subtract(shares["default"], shares[name])) for name in shares}
    markdown(
        ["learner", "share of the true uplift's Qini", "the default's lead"],
        *([n, f"{bootstrap_mean(np.array(shares[n])):.3f}", f"{leads[n]:+.3f}"] for n in shares),
    )
    is_met = all(lead.value >= 0 for lead in leads.values())
    print(f"Target: at least as good as either T-learner: {verdict(is_met)}.\n")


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
    parser.add_argument("names", nargs="*", help="default: all four")
    parser.add_argument("--repeats", type=int, default=10, help="splits, or replications")
    parser.add_argument("--default-only", action="store_true")
    arguments = parser.parse_args()
    others = [] if arguments.default_only else installed(LEARNERS)
    folder = arguments.data / "uplift"
    studies = {
        "hillstrom": lambda: hillstrom(folder, others, arguments.repeats),
        "gerber-green": lambda: gerber_green(folder, others),
        "ihdp": lambda: ihdp(folder, others, arguments.repeats),
        "rare": lambda: rare(arguments.repeats),
    }
    for name in arguments.names or studies:
        studies[name]()


if __name__ == "__main__":
    main()
