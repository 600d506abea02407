"""Measures how closely, and how fast, imported models score beside their own libraries.

Each library learns Sendy's delivery times, with blanks and categories. Its file is imported, and
scores the test file from text, as a server does. The last row is the same LightGBM model through
the export that shunlu's own trainers use.
"""

import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import lightgbm
import numpy as np
import onnx
import pandas as pd
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.workload import data_folder
from shunlu.features.schema import Schema
from shunlu.learning.forest import read_forest
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing import read_model
from shunlu.learning.importing.fitted import read_fitted
from shunlu.learning.importing.source import ModelSource
from shunlu.learning.parity import TOLERANCE
from shunlu.learning.tree_graph import build_model
from shunlu.models.runtime import Model
from shunlu.plain_text import aligned

NUMBERS = ["distance_m", "pickup_lat", "pickup_lng", "temperature_c", "precipitation_mm", "hour"]
CATEGORIES = ["platform", "day"]
FEATURES = NUMBERS + CATEGORIES
BATCH, CALLS = 100, 300

Predict = Callable[[pd.DataFrame], np.ndarray]
Imported = tuple[ImportedModel, Predict]


def deliveries(file: Path, floats: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(file, parse_dates=["placed_at", "reached_at"])
    table = table.assign(hour=table.placed_at.dt.hour, day=table.placed_at.dt.day_name())
    total_s = (table.reached_at - table.placed_at).dt.total_seconds().to_numpy()
    types = dict.fromkeys(NUMBERS, floats) | dict.fromkeys(CATEGORIES, "category")
    return table[FEATURES].astype(types), total_s


def with_lightgbm(table: pd.DataFrame, total_s: np.ndarray, file: Path) -> Imported:
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(table, total_s)
    model.booster_.save_model(file)
    return read_model(file), model.predict


def with_xgboost(table: pd.DataFrame, total_s: np.ndarray, file: Path) -> Imported:
    model = xgboost.XGBRegressor(enable_categorical=True, n_jobs=1).fit(table, total_s)
    model.save_model(file)
    return read_model(file), model.predict


def pipeline_of(last: object, table: pd.DataFrame, total_s: np.ndarray):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = [(OneHotEncoder(sparse_output=False), [name]) for name in CATEGORIES]
    columns = make_column_transformer((numbers, NUMBERS), *words)
    return make_pipeline(columns, last).fit(table, total_s)


def plain(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"platform": int, "day": object})


def with_ridge(table: pd.DataFrame, total_s: np.ndarray, file: Path) -> Imported:
    model = pipeline_of(Ridge(), plain(table), total_s)
    onnx.save(to_onnx(model, plain(table)[:1]), file)
    return read_model(file), lambda rows: model.predict(plain(rows))


def with_forest(table: pd.DataFrame, total_s: np.ndarray, file: Path) -> Imported:
    forest = RandomForestRegressor(50, min_samples_leaf=20, random_state=0)
    model = pipeline_of(forest, plain(table), total_s)
    return read_fitted(model, ModelSource("the forest")), lambda rows: model.predict(plain(rows))


class Network(torch.nn.Module):
    """It masks its blanks, and embeds the platform. Its input is NUMBERS and then the platform."""

    def __init__(self, rows: torch.Tensor) -> None:
        super().__init__()
        numbers = rows[:, :-1].numpy()
        self.register_buffer("means", torch.tensor(np.nanmean(numbers, axis=0)))
        self.register_buffer("deviations", torch.tensor(np.nanstd(numbers, axis=0)))
        self.platforms = torch.nn.Embedding(5, 2)
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(2 * len(NUMBERS) + 2, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        scaled = (rows[:, :-1] - self.means) / self.deviations
        parts = scaled.nan_to_num(), scaled.isnan().float(), self.platforms(rows[:, -1].long())
        return 3000 + 1000 * self.layers(torch.cat(parts, 1))


def with_pytorch(table: pd.DataFrame, total_s: np.ndarray, file: Path) -> Imported:
    def rows_of(some: pd.DataFrame) -> torch.Tensor:
        return torch.tensor(some[FEATURES[:-1]].to_numpy("float32"))

    torch.manual_seed(0)
    network = Network(rows := rows_of(table))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(100):
        optimiser.zero_grad()
        (network(rows)[:, 0] - torch.tensor(total_s)).abs().mean().backward()
        optimiser.step()
    torch.onnx.export(network.eval(), (rows[:1],), file, verbose=False)
    return read_model(file, FEATURES[:-1]), lambda some: network(rows_of(some)).detach().numpy()


def figures(schema: Schema, graph: onnx.ModelProto, test: pd.DataFrame, theirs) -> list[str]:
    cells = {n: ["" if pd.isna(x) else str(x) for x in test[n]] for n in schema.names}
    rows = schema.encode(cells).values
    served = Model("the model", graph.SerializeToString(), schema.names)
    errors = np.abs(served.score(rows) - theirs) / np.maximum(1, np.abs(theirs))
    times_s = []
    for start in np.random.default_rng(0).integers(len(rows) - BATCH, size=CALLS):
        started_s = perf_counter()
        served.score(rows[start : start + BATCH])
        times_s.append(perf_counter() - started_s)
    beyond = int((errors > TOLERANCE).sum())
    return [f"{errors.max():.0e}", f"{beyond:,}", f"{1e6 * np.median(times_s):,.0f}"]


def compare(data: Path, floats: str, folder: Path) -> None:
    files = (data / f"{name}.csv.gz" for name in ("train", "test"))
    (train, total_s), (test, _) = (deliveries(file, floats) for file in files)
    test = test.astype(train.dtypes[CATEGORIES].to_dict())
    libraries = {
        "LightGBM, text": (with_lightgbm, "model.txt"),
        "XGBoost, UBJSON": (with_xgboost, "model.ubj"),
        "scikit-learn's ridge pipeline, ONNX": (with_ridge, "ridge.onnx"),
        "scikit-learn's forest pipeline, fitted": (with_forest, ""),
        "PyTorch, ONNX": (with_pytorch, "network.onnx"),
    }
    header = "largest error", f"of {len(test):,} rows, beyond 1e-5", f"µs for {BATCH}"
    lines = [[f"trained on {floats}", *header]]
    for title, (fit, name) in libraries.items():
        model, predict = fit(train, total_s, folder / name)
        lines.append([title, *figures(model.schema, model.graph, test, np.ravel(predict(test)))])
    booster = lightgbm.Booster(model_file=folder / "model.txt")
    graph = build_model(read_forest(booster).for_whole_codes(), TOLERANCE, leaves=False)
    codes = test.assign(**{name: test[name].cat.codes for name in CATEGORIES})
    own = figures(Schema(tuple(FEATURES), {}), graph, codes, booster.predict(test))
    print("\n".join(aligned([*lines, ["LightGBM, by the trainers' export", *own]])))


def main() -> None:
    data = data_folder(__doc__) / "sendy"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for floats in ("float32", "float64"):
        with tempfile.TemporaryDirectory() as folder:
            compare(data, floats, Path(folder))


if __name__ == "__main__":
    main()
