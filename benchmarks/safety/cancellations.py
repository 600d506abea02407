"""Cancellations in the YourCabs bookings, against plain LightGBM. The last quarter is the test."""

from pathlib import Path

import lightgbm
import numpy as np
from scipy import special

from benchmarks.workload import CACHE, data_folder
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import bootstrap
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.ranking_metrics import weighted_auc
from shunlu.models.repository import Version
from shunlu.safety.classifier import Classifier
from shunlu.safety.training.measures import gain, mean
from shunlu.safety.training.risk import train_risk
from shunlu.safety.training.risk_data import Choice, RiskData, RiskFiles, read_risk_data
from shunlu.safety.training.targets import Training
from shunlu.tables import ReadOptions

PLOT = CACHE / "cancellations" / "calibration.png"


def bookings(path: Path) -> RiskData:
    """As `shunlu safety train risk --column cancellation=Car_Cancellation` reads them."""
    reading = ReadOptions("Asia/Kolkata", {"cancellation": "Car_Cancellation"})
    return read_risk_data(RiskFiles(path), reading, Choice(), Training())


def compare(data: RiskData) -> None:
    design, target = data.design, data.targets["cancellation"]
    earlier, test = (target.examples(design.features, r) for r in (design.earlier, design.test))
    served = Classifier(Version("risk", 1, *train_risk(data, Training()).artifact))
    plain = boost(lightgbm.Dataset(earlier.features, earlier.happened), 100, objective="binary")
    chances = {
        "shunlu": special.expit(served.raw_scores(test.features)[:, 0].astype(float)),
        "plain LightGBM": plain.predict(test.features),
    }
    ones, baseline = np.ones(len(test)), weighted_auc(chances["plain LightGBM"], test.happened)
    print(
        f"{len(earlier):,} bookings to train on, {earlier.happened.mean():.1%} cancelled; "
        f"{len(test):,} to test, {test.happened.mean():.1%} cancelled. "
        f"Both models have the same {len(design.names)} features.\n"
    )
    print("| model | AUC | AUC less plain LightGBM's, paired | Brier score | mean chance |")
    print("|---|---|---|---|---|")
    for name, found in chances.items():
        ours = weighted_auc(found, test.happened)
        paired = f"{bootstrap(gain(ours, baseline), ones):+.3f}" if name == "shunlu" else ""
        brier = bootstrap(mean((found - test.happened) ** 2), ones)
        auc = bootstrap(ours, ones)
        print(f"| {name} | {auc:.3f} | {paired} | {brier:.4f} | {found.mean():.1%} |")
    print("\nTarget: an AUC no worse than plain LightGBM's (0.739), by the paired interval.")
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    curves = {name: (each, test.happened) for name, each in chances.items()}
    calibration_plot(curves).savefig(PLOT, dpi=150)
    print(f"\nThe calibration plot is {PLOT}.")


if __name__ == "__main__":
    compare(bookings(data_folder(__doc__) / "yourcabs/bookings.csv.gz"))
