"""A saved uplift model, which predicts each user's outcome under control and each arm's uplift."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Features, Inputs, Schema
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.uplift.dose.rows import DoseConfig, DoseRows
from shunlu.incentives.uplift.levels import amounts_of
from shunlu.limits import check_at_most
from shunlu.models.config import config_of, reading_arrays
from shunlu.models.folder import open_model
from shunlu.models.input_checks import check_inputs, differences
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.tables import Column, Table, TableSource

KIND = "uplift"
LAYOUT_VERSION = 1
DOSE_LAYOUT_VERSION = 2
ROWS_PER_BATCH = 8_192
MAX_DOSES = 200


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
    dose: DoseConfig | None = None
    """A model of a dose response predicts for any amount within the trial's range."""


class Prediction(NamedTuple):
    """Values are on the outcome's scale: probabilities if it is binary, and else amounts."""

    baseline: NDArray[np.float32]  # [rows], the outcome expected under control.
    uplift: NDArray[np.float32]  # [rows, arms], what each arm adds to it.
    redemption: NDArray[np.float32] | None  # [rows, arms], the probability that a coupon is used.


class UpliftModel:
    def __init__(self, version: Version) -> None:
        layout = DOSE_LAYOUT_VERSION if version.manifest.parameters.get("dose") else LAYOUT_VERSION
        config = config_of(version, UpliftModelConfig, layout)
        self.manifest = version.manifest
        self.control = config.control
        self.arms = config.arms
        self.schema = config.schema
        self.outcome = config.outcome
        self.is_money = config.is_money
        self.knows_redemption = config.knows_redemption
        self.redemption_errors = np.array(config.redemption_errors or [0.0] * len(self.arms))
        self.cautions = config.cautions
        self.dose = config.dose
        self._version = version
        self._session = Session(str(version), version.onnx)
        self.predict(np.zeros((1, len(self.schema.names)), np.float32))

    @classmethod
    def open(cls, folder: Path) -> "UpliftModel":
        return cls(open_model(folder, KIND))

    def offering(self, face_values: Mapping[str, float], flag: str = "--coupon") -> "UpliftModel":
        """Returns a dose model whose arms are exactly these coupons. Any other keeps its arms.

        A coupon's dose is its name if that is a number, and else its face value.
        """
        if not self.dose or not face_values:
            return self
        doses, model = self.dose.doses_of(face_values, flag), copy(self)
        model.arms, model.dose = tuple(face_values), msgspec.structs.replace(self.dose, doses=doses)
        with reading_arrays(self._version):
            rows = DoseRows.stored_in(self.dose, self._version.arrays)
            model.redemption_errors = rows.redemption_errors(doses)
        return model

    def at_doses(self, doses: Sequence[str], flag: str) -> "UpliftModel":
        """Returns a dose model whose arms are these numbers, or with none the model itself."""
        if doses and not self.dose:
            message = (
                f"needs a model trained with --dose. This has the arms {', '.join(self.arms)}."
            )
            raise InvalidInput("BAD_SETTING", message, flag)
        if words := [dose for dose in doses if amounts_of([dose]) == [None]]:
            raise InvalidInput("BAD_SETTING", f"{words[0][:40]!r} is not a number.", flag)
        check_at_most(len(doses), MAX_DOSES, "doses", flag)
        return self.offering(dict.fromkeys(doses, 0.0), flag)

    def out_of_fold_rows(self) -> OutOfFoldRows | None:
        """A model that was imported, or saved by 0.1.0, has none."""
        if not self.dose:
            return OutOfFoldRows.stored_in(self._version.arrays)
        with reading_arrays(self._version):
            return DoseRows.stored_in(self.dose, self._version.arrays).for_doses(self.dose.doses)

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
        doses = {"doses": np.array(self.dose.doses)} if self.dose else {}
        for start in range(0, len(features), ROWS_PER_BATCH):
            rows = slice(start, start + ROWS_PER_BATCH)
            batch = np.ascontiguousarray(features[rows], np.float32)
            answers = self._session.run(list(outputs), {"features": batch, **doses})
            for (name, whole), answer in zip(outputs.items(), answers, strict=True):
                if answer.shape != whole[rows].shape or not np.isfinite(answer).all():
                    message = f"{self._session.name} gave other than a finite {name} for each row."
                    raise InvalidInput("BAD_MODEL", message)
                whole[rows] = answer
        return Prediction(outputs["baseline"], outputs["uplift"], outputs.get("redemption"))
