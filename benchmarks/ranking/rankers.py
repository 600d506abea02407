"""Every ranker on LightGBM's example of ranking data, beside LightGBM's own defaults.

Run as `python -m benchmarks.ranking.rankers DATA`. The defaults learn from all of train.csv.gz. Our
rankers learn from four fifths of it, and are tuned on the rest.
"""

import lightgbm
import numpy as np

from benchmarks.workload import data_folder
from shunlu.learning.examples import Split
from shunlu.matching.training.comparison import compare
from shunlu.matching.training.plain_table import RankingColumns, read_split
from shunlu.matching.training.rankers import RANKERS


def default_scores(split: Split) -> np.ndarray:
    parts = split.train, split.validation
    data = lightgbm.Dataset(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.grades for part in parts]),
        group=np.concatenate([part.group_sizes() for part in parts]),
    )
    trees = lightgbm.train({"objective": "lambdarank", "verbose": -1}, data)
    return np.asarray(trees.predict(split.test.features))


def main() -> None:
    folder = data_folder(__doc__) / "ranking"
    split, lines = read_split(
        folder / "train.csv.gz", RankingColumns(), test=folder / "test.csv.gz"
    )
    comparison = compare(split, list(RANKERS), {"defaults": default_scores(split)})
    print(*lines, "", *comparison.lines(), sep="\n")
    print("\nLargest difference between ONNX Runtime and the trainer:")
    for entry in comparison.entries:
        if entry.ranker:
            print(f"  {entry.name:12}{entry.ranker.parameters['parity_error']:.1e}")


if __name__ == "__main__":
    main()
