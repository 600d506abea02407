"""Cancellations in the YourCabs bookings: AUC against plain LightGBM, and recalibration.

The first table tests on the last quarter. The second trains on ever longer beginnings of the file,
and predicts the rate of the next tenth, which no part of the training has seen.
"""

import gzip
from pathlib import Path

import lightgbm
import numpy as np
from scipy import special

from benchmarks.workload import CACHE, data_folder
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import bootstrap, bootstrap_mean, difference, weighted_mean
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.ranking_metrics import weighted_auc
from shunlu.models.repository import Version
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.training.risk import train_risk
from shunlu.safety.training.risk_data import RiskData, read_risk_data
from shunlu.safety.training.scoring import model_scores
from shunlu.safety.training.tables import SideFiles
from shunlu.tables import ReadOptions

HOME = CACHE / "cancellations"
PLOT = HOME / "calibration.png"
RISK = "cancellation"


def bookings(path: Path) -> RiskData:
    """Reads them as `shunlu safety train risk --column cancellation=Car_Cancellation` does."""
    reading = ReadOptions("Asia/Kolkata", {RISK: "Car_Cancellation"})
    return read_risk_data(path, SideFiles(), reading, test_share=0.25)


def compare(data: RiskData) -> None:
    matrix, labels = data.matrix, data.labels[RISK]
    earlier, test = (labels.rows(matrix.features, rows) for rows in (matrix.train, matrix.test))
    trees = matrix.fit(labels, self_training=False).trees
    plain = boost(lightgbm.Dataset(earlier.features, earlier.happened), 100, objective="binary")
    probabilities = {
        "shunlu": trees.probabilities(test.features),
        "plain LightGBM": plain.predict(test.features),
    }
    ones, baseline = (
        np.ones(len(test)),
        weighted_auc(probabilities["plain LightGBM"], test.happened),
    )
    print(
        f"{len(earlier):,} bookings to train on, {earlier.happened.mean():.1%} cancelled; "
        f"{len(test):,} to test, {test.happened.mean():.1%} cancelled. "
        f"Both models have the same {len(matrix.names)} features.\n"
    )
    print("| model | AUC | AUC less plain LightGBM's, paired | Brier score | mean probability |")
    print("|---|---|---|---|---|")
    for name, found in probabilities.items():
        ours = weighted_auc(found, test.happened)
        paired = f"{bootstrap(difference(ours, baseline), ones):+.3f}" if name == "shunlu" else ""
        brier = bootstrap(weighted_mean((found - test.happened) ** 2, ones), ones)
        auc = bootstrap(ours, ones)
        print(f"| {name} | {auc:.3f} | {paired} | {brier:.4f} | {found.mean():.1%} |")
    print("\nTarget: an AUC no worse than plain LightGBM's (0.739), by the paired interval.")
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    curves = {name: (each, test.happened) for name, each in probabilities.items()}
    calibration_plot(curves).savefig(PLOT, dpi=150)
    print(f"\nThe calibration plot is {PLOT}.")


def backtest(path: Path, whole: RiskData) -> None:
    header, *lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    count, first = len(whole.table.kept), HOME / "first.csv"
    print("\n| trained on | next tenth's rate | predicted, as tested | as saved | Brier gain |")
    print("|---|---|---|---|---|")
    for tenths in range(5, 10):
        later = slice(count * tenths // 10, count * (tenths + 1) // 10)
        first.write_text("\n".join([header, *(lines[i] for i in whole.table.kept[: later.start])]))
        data = bookings(first)
        model = RiskModel(Version("risk", 1, *train_risk(data).artifact))
        saved = model_scores(model, whole.table.take(later))[RISK]
        train = data.labels[RISK].values[data.matrix.train]
        # The base rate has moved by as much as the intercept.
        tested = saved - model.base_log_odds[RISK] + special.logit(train.mean())
        happened, (before, after) = whole.labels[RISK].values[later], special.expit([tested, saved])
        brier_gain = bootstrap_mean((before - happened) ** 2 - (after - happened) ** 2)
        rates = " | ".join(f"{each.mean():.1%}" for each in (happened, before, after))
        print(f"| {tenths}0% | {rates} | {brier_gain:+.4f} |")


if __name__ == "__main__":
    file = data_folder(__doc__) / "yourcabs/bookings.csv.gz"
    data = bookings(file)
    compare(data)
    backtest(file, data)
