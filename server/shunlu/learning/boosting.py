"""LightGBM, quiet and repeatable."""

from typing import Any

import lightgbm

# Below it, threads spend longer waiting for each other than they save, most of all on a busy host.
MIN_CELLS_FOR_THREADS = 10_000_000


def boost(
    train: lightgbm.Dataset, trees: int, validation: lightgbm.Dataset | None = None, **settings: Any
) -> lightgbm.Booster:
    """`settings` are LightGBM's. `best_score["validation"]` is the metric after the last tree."""
    rows, columns = train.data.shape  # type: ignore[union-attr]
    quiet = {
        "verbose": -1,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 0 if rows * columns >= MIN_CELLS_FOR_THREADS else 1,
    }
    watched = None if validation is None else [validation]
    return lightgbm.train(quiet | settings, train, trees, watched, ["validation"])
