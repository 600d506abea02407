"""A clicks-only model, ESMM, ESM² and HM³, on Expedia's searches and on a simulated shop.

Run as `python -m benchmarks.ranking.funnels DATA`. Each is tested on the last fifth by time, over
all impressions, beside a logistic regression of the purchase. On Expedia a seed changes the
training; in the simulation it also makes another shop.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.workload import data_folder
from shunlu.funnel.comparison import fit_kind, log_loss_saved
from shunlu.funnel.kinds import CLICKS_ONLY, TITLES, kinds_of
from shunlu.funnel.reading import FunnelColumns, FunnelData, read_impressions
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.ranking_metrics import auc, calibration
from shunlu.matching.training.rankers import train_ranker
from shunlu.models.runtime import Model
from shunlu.simulator import funnel as shop
from shunlu.tables import write_table

SEEDS = range(5)
SIMULATED_IMPRESSIONS = 200_000
EXPEDIA = FunnelColumns(
    actions={"click": ["binary_relevance"], "buy": ["graded_relevance=booked"]},
    features=[
        *("prop_starrating", "prop_review_score", "prop_brand_bool", "prop_location_score1"),
        *("prop_location_score2", "prop_log_historical_price", "price_usd", "promotion_flag"),
        *("srch_length_of_stay", "srch_booking_window", "srch_adults_count", "srch_room_count"),
        *("srch_children_count", "srch_saturday_night_bool", "srch_query_affinity_score"),
        *("orig_destination_distance", "random_bool", "site_id", "prop_country_id"),
    ],
    categorical=["site_id", "prop_country_id"],
    group="srch_id",
    time="date_time",
)
SHOP = FunnelColumns(
    actions={"click": ["click"], "micro": ["reviews"], "deciding": ["cart"], "buy": ["buy"]},
    features=shop.FEATURES,
    categorical=shop.CATEGORICAL,
    group="page_id",
    time="time",
)


def predictions(data: FunnelData, seed: int) -> dict[str, np.ndarray]:
    """Predicts the test set. The last column is the purchase, and any first one the click."""
    train, validation, test = data.split.train, data.split.validation, data.split.test
    regression = Model("lr", train_ranker("lr", train, validation, seed).onnx, test.names)
    return {"logistic regression": regression.score(test.features)[:, None]} | {
        TITLES[kind]: fit_kind(kind, data, seed).predict(test.features)
        for kind in kinds_of(data.funnel)
    }


def expedia(folder: Path) -> None:
    data = read_impressions(folder / "travel/expedia.csv.gz", EXPEDIA)
    test, runs = data.split.test, [predictions(data, seed) for seed in SEEDS]
    rows = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for name, probabilities in run.items():
            buy = probabilities[:, -1]
            rows[name]["AUC", ".3f"].append(auc(test, buy))
            rows[name]["calibration error", ".4f"].append(calibration(test, buy).error)
            saved = log_loss_saved(test, buy, run[CLICKS_ONLY][:, -1])
            rows[name]["log loss saved", "+.1%"].append(saved)
    print(
        f"Expedia (ICDM 2013): {len(test):,} test impressions, {test.labels.sum()} booked."
        " It has no micro or deciding actions. Means over seeds of each figure and of its 95% "
        "interval over searches; ± is the spread of seeds.\n"
    )
    print_table(rows, over_searches)


def simulated() -> None:
    rows = defaultdict(lambda: defaultdict(list))
    for seed in SEEDS:
        world = shop.simulate_funnel(SIMULATED_IMPRESSIONS, seed)
        with tempfile.TemporaryDirectory() as home:
            write_table(Path(home, "shown.parquet"), world.columns)
            data = read_impressions(Path(home, "shown.parquet"), SHOP)
        test = data.split.test
        truth = world.true_chances[-len(test) :]
        run = predictions(data, seed) | {"the true probabilities": truth}
        for name, probabilities in run.items():
            buy, row = probabilities[:, -1], rows[name]
            row["AUC", ".3f"].append(auc(test, buy).value)
            row["calibration error", ".4f"].append(calibration(test, buy).error.value)
            row["predicted / true", ".2f"].append(buy.mean() / truth[:, -1].mean())
            row["error of p(buy)", ".1%"].append(relative_error(buy, truth[:, -1]))
            row["error of p(buy if clicked)", ".1%"].append(
                relative_error(buy / probabilities[:, 0], truth[:, -1] / truth[:, 0])
                if probabilities.shape[1] > 1
                else np.nan
            )
            saved = log_loss_saved(test, buy, run[CLICKS_ONLY][:, -1])
            row["log loss saved", "+.2%"].append(saved.value)
    print(
        f"\nSimulated: {SIMULATED_IMPRESSIONS:,} impressions a seed. Errors are the mean distance "
        "from the true probability, over its mean. Means, with 95% intervals over seeds.\n"
    )
    print_table(rows, over_seeds)


def relative_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(np.abs(probabilities - truth).mean() / truth.mean())


def over_searches(runs: list[Estimate], spec: str) -> str:
    values = np.array([(run.value, run.low, run.high) for run in runs])
    return f"{Estimate(*values.mean(axis=0)):{spec}} ± {values[:, 0].std(ddof=1):{spec.strip('+')}}"


def over_seeds(runs: list[float], spec: str) -> str:
    mean, margin = np.mean(runs), stats.t.ppf(0.975, len(runs) - 1) * stats.sem(runs)
    return "–" if np.isnan(mean) else f"{Estimate(mean, mean - margin, mean + margin):{spec}}"


def print_table(rows, summarise) -> None:
    titles = [title for title, _ in rows[CLICKS_ONLY]]
    print(f"| model | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for name, row in rows.items():
        cells = (summarise(runs, spec) for (_, spec), runs in row.items())
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    expedia(data_folder(__doc__))
    simulated()


if __name__ == "__main__":
    main()
