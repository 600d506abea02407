"""A saved uplift model, which predicts each user's outcome under control and each arm's uplift."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Features, Inputs, Schema
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.models.config import config_of
from shunlu.models.folder import open_model
from shunlu.models.input_checks import check_inputs, differences
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.tables import Column, Table, TableSource

KIND = "uplift"
LAYOUT_VERSION = 1
ROWS_PER_BATCH = 8_192


class UpliftModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """It holds those of the manifest's parameters that inference needs."""

    layout_version: int = LAYOUT_VERSION
    control: str
    arms: tuple[str, ...]
    outcome: str
    is_money: bool
    knows_redemption: bool
    schema: Schema
    redemption_errors: tuple[float, ...] = ()
    """Each arm's redemption rate has this relative standard error."""
    cautions: tuple[str, ...] = ()
    """Commands that spend on the model repeat these warnings from training."""


class Prediction(NamedTuple):
    """Values are on the outcome's scale: probabilities if it is binary, and else amounts."""

    baseline: NDArray[np.float32]  # [rows], the outcome expected under control.
    uplift: NDArray[np.float32]  # [rows, arms], what each arm adds to it.
    redemption: NDArray[np.float32] | None  # [rows, arms], the probability that a coupon is used.


class UpliftModel:
    def __init__(self, version: Version) -> None:
        config = config_of(version, UpliftModelConfig, LAYOUT_VERSION)
        self.manifest = version.manifest
        self.control = config.control
        self.arms = config.arms
        self.schema = config.schema
        self.outcome = config.outcome
        self.is_money = config.is_money
        self.knows_redemption = config.knows_redemption
        self.redemption_errors = np.array(config.redemption_errors or [0.0] * len(self.arms))
        self.cautions = config.cautions
        self._arrays = version.arrays
        self._session = Session(str(version), version.onnx)
        self.predict(np.zeros((1, len(self.schema.names)), np.float32))

    @classmethod
    def open(cls, folder: Path) -> "UpliftModel":
        return cls(open_model(folder, KIND))

    def offering(self, face_values: Mapping[str, float]) -> "UpliftModel":
        """Returns a model that has these coupons among its arms, if any can."""
        return self

    def out_of_fold_rows(self) -> OutOfFoldRows | None:
        """A model that was imported, or saved by 0.1.0, has none."""
        return OutOfFoldRows.stored_in(self._arrays)

    def columns(self) -> list[Column]:
        """Returns the columns to read. None is required, since a cell may be blank."""
        return [Column(name, "text", required=False) for name in self.schema.names]

    def features_of(self, table: Table, *, skip_checks: bool = False) -> Features:
        """Encodes every row of the table, and checks those that it has not set aside."""
        values, notes = self.schema.encode(self.inputs_of(table, skip_checks=skip_checks))
        checked = self.check(values[table.usable()], table.path, skip_checks=skip_checks)
        return Features(values, [*self.absence_notes(table), *checked, *notes])

    def inputs_of(self, table: Table, *, skip_checks: bool = False) -> Inputs:
        """With `skip_checks`, an absent column is blank."""
        if not skip_checks and (absent := self._absent(table)):
            raise InvalidInput(
                "MISSING_COLUMN",
                f"{table.path} has no column {', '.join(absent)}, which the model needs. "
                f"Name yours with --column OURS=THEIRS, as in --column {absent[0]}=NAME, "
                "or go on with --skip-checks.",
            )
        return {
            name: table.numbers_or_texts(name)
            if table.has(name) and name not in self.schema.codes
            else table.texts(name)
            for name in self.schema.names
        }

    def absence_notes(self, table: Table) -> list[str]:
        return [
            f"{table.path} has no column {name}, so it counts as missing."
            for name in self._absent(table)
        ]

    def check(
        self, features: NDArray[np.float32], table: TableSource, *, skip_checks: bool
    ) -> list[str]:
        """Stops if the rows differ from the training set. With `skip_checks`, it returns notes."""
        columns = dict(zip(self.schema.names, features.T, strict=True))
        found = differences(self.manifest.inputs, columns)
        return check_inputs(found, table, skip_checks=skip_checks)

    def _absent(self, table: Table) -> list[str]:
        return [name for name in self.schema.names if not table.has(name)]

    def predict(self, features: NDArray[np.float32]) -> Prediction:
        by_arm = len(features), len(self.arms)
        outputs = {
            "baseline": np.empty(len(features), np.float32),
            "uplift": np.empty(by_arm, np.float32),
        }
        if self.knows_redemption:
            outputs["redemption"] = np.empty(by_arm, np.float32)
        for start in range(0, len(features), ROWS_PER_BATCH):
            rows = slice(start, start + ROWS_PER_BATCH)
            batch = np.ascontiguousarray(features[rows], np.float32)
            answers = self._session.run(list(outputs), {"features": batch})
            for (name, whole), answer in zip(outputs.items(), answers, strict=True):
                if answer.shape != whole[rows].shape or not np.isfinite(answer).all():
                    message = f"{self._session.name} gave other than a finite {name} for each row."
                    raise InvalidInput("BAD_MODEL", message)
                whole[rows] = answer
        return Prediction(outputs["baseline"], outputs["uplift"], outputs.get("redemption"))
