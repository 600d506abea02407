"""A saved funnel model, which scores a table without torch."""

from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Features, Schema
from shunlu.models.config import config_of
from shunlu.models.folder import open_model
from shunlu.models.runtime import Session
from shunlu.tables import Column, Table

KIND = "funnel"
LAYOUT_VERSION = 1
ROWS_PER_BATCH = 8_192


class FunnelModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest's parameters."""

    layout_version: int = LAYOUT_VERSION
    model: str
    steps: tuple[str, ...]
    schema: Schema
    seed: int


class FunnelModel:
    def __init__(self, folder: Path) -> None:
        version = open_model(folder, KIND)
        self._layout = config_of(version, FunnelModelConfig, LAYOUT_VERSION)
        self._session = Session(str(folder), version.onnx)

    def columns(self) -> list[Column]:
        """For `read_table`. None is required there, since a blank cell is no fault."""
        return [Column(name, "text", required=False) for name in self._layout.schema.names]

    def features_of(self, table: Table) -> Features:
        schema = self._layout.schema
        if absent := [name for name in schema.names if not table.has(name)]:
            message = f"{table.path} lacks the model's {', '.join(absent)}."
            raise InvalidInput("MISSING_COLUMN", f"{message} Try --column {absent[0]}=YOURS.")
        return schema.encode({name: table.texts(name) for name in schema.names})

    def probabilities(self, features: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """By the name of the column that each is written to."""
        batches = np.array_split(features, len(features) // ROWS_PER_BATCH + 1)
        answers = [self._session.run(["chances"], {"features": batch})[0] for batch in batches]
        by_step = np.concatenate(answers).T.copy()
        named = {f"p_{step}": each for step, each in zip(self._layout.steps, by_step, strict=True)}
        return named | {"p_buy_if_clicked": by_step[-1] / by_step[0]}
