"""The users of a table, each once, with what a model expects of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift_model import Prediction, UpliftModel
from shunlu.tables import Column, ReadOptions, Table, read_file

USER_ID = Column("user_id", "text", synonyms=("customer_id", "user", "customer", "uid", "id"))


@dataclass(frozen=True)
class Audience:
    """It has an entry for each row of the table."""

    table: Table
    prediction: Prediction
    notes: list[str]

    def best_arms(self, arms: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Which of these arms moves each user most, and by how much."""
        uplift = self.prediction.uplift[:, arms]
        return np.take(arms, uplift.argmax(axis=1)), uplift.max(axis=1)


def read_audience(
    path: Path,
    model: UpliftModel,
    reading: ReadOptions,
    columns: Sequence[Column],
    **others: Sequence[Column],
) -> Audience:
    """`columns` are wanted beside the model's features. `others` are the command's other files."""
    taken = {column.name for column in columns}
    wanted = [*columns, *(column for column in model.columns() if column.name not in taken)]
    reading.check_renames(users=wanted, **others)
    table = read_file(path, "users", wanted, reading)
    features = model.features_of(table)
    if table.has("user_id"):
        why = InvalidInput("DUPLICATE_USER", "an earlier row has it.", "user_id")
        table.set_aside(repeats(table.coded("user_id")[0], table.usable()), why)
    table.require_some()
    notes = [*features.notes, *(f"Caution: {caution}" for caution in model.cautions)]
    return Audience(table, model.predict(features.values), notes)


def repeats(codes: NDArray[np.int32], among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those of `among` whose code an earlier one has."""
    later = among.copy()
    later[np.flatnonzero(among)[np.unique(codes[among], return_index=True)[1]]] = False
    return later


def arm_numbers(model: UpliftModel, names: Sequence[str], flag: str) -> list[int]:
    """With no names, all of the model's arms."""
    known = [arm.casefold() for arm in model.arms]
    for name in names:
        if name.casefold() not in known:
            message = f"{name!r} is none of the model's arms: {', '.join(model.arms)}."
            raise InvalidInput("UNKNOWN_ARM", message, flag)
    return [known.index(name.casefold()) for name in names] or list(range(len(known)))


def best_rows(rows: NDArray[np.intp], uplift: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Best first, and none whom it would put off. Ties go to the earlier of `rows`."""
    ranked = rows[np.argsort(-uplift[rows], kind="stable")[:count]]
    return ranked[uplift[ranked] > 0]
