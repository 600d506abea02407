"""Scores a table with a saved funnel model. Inference needs no torch."""

from pathlib import Path

import msgspec
import numpy as np

from shunlu.features.schema import Schema
from shunlu.models.config import config_of
from shunlu.models.input_checks import check_inputs, differences
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.tables import Column, ReadOptions, TableSource, read_file

KIND = "funnel"
LAYOUT_VERSION = 1
OUTPUT = "chances"
"""Saved graphs give their probabilities under this name."""
ROWS_PER_BATCH = 8_192


class FunnelModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """These are the manifest's parameters, so the field names are the stored format."""

    layout_version: int = LAYOUT_VERSION
    model: str
    steps: tuple[str, ...]
    schema: Schema
    seed: int


def score_table(
    version: Version, data: TableSource, reading: ReadOptions, out: Path, *, skip_checks: bool
) -> tuple[list[str], int, list[str]]:
    """Writes the rows with each step's probability. Returns notes, their count, and the columns."""
    config = config_of(version, FunnelModelConfig, LAYOUT_VERSION)
    session, names = Session(str(version), version.onnx), config.schema.names
    # No column is required, since a blank cell is a missing value and not a fault.
    columns = [Column(name, "text", required=False) for name in names]
    reading.check_renames(data=columns)
    table = read_file(data, "data", columns, reading)
    table.require_some()
    features = config.schema.encode({name: table.texts(name) for name in names})
    found = differences(version.manifest.inputs, dict(zip(names, features.values.T, strict=True)))
    found |= {name: f"It lacks the model's {name}." for name in names if not table.has(name)}
    skipped = check_inputs(found, data, skip_checks=skip_checks)
    batches = np.array_split(features.values, len(table) // ROWS_PER_BATCH + 1)
    by_step = np.concatenate([session.run([OUTPUT], {"features": each})[0] for each in batches]).T
    added = {f"p_{step}": each for step, each in zip(config.steps, by_step, strict=True)}
    added["p_buy_if_clicked"] = by_step[-1] / by_step[0]
    table.write_with(out, {name: np.where(table.usable(), p, np.nan) for name, p in added.items()})
    return [*table.summary(), *features.notes, *skipped], len(table), list(added)
