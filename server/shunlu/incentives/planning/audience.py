"""The distinct users of a table, with a model's predictions for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.uplift_model import Prediction, UpliftModel
from shunlu.tables import Column, ReadOptions, Table, TableSource, read_file

USER_ID = Column("user_id", "text", synonyms=("customer_id", "user", "customer", "uid", "id"))


@dataclass(frozen=True)
class Audience:
    """The features and the prediction have an entry for each row of the table."""

    table: Table
    schema: Schema
    features: NDArray[np.float32]
    prediction: Prediction
    notes: list[str]

    def best_arms(self, arms: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Returns each user's best arm among `arms`, and its uplift."""
        uplift = self.prediction.uplift[:, arms]
        return np.take(arms, uplift.argmax(axis=1)), uplift.max(axis=1)


def read_audience(
    path: TableSource,
    model: UpliftModel,
    reading: ReadOptions,
    columns: Sequence[Column],
    *,
    skip_checks: bool = False,
    **others: Sequence[Column],
) -> Audience:
    """Reads `columns` and the model's features. `others` are the command's other files."""
    taken = {column.name for column in columns}
    wanted = [*columns, *(column for column in model.columns() if column.name not in taken)]
    reading.check_renames(users=wanted, **others)
    table = read_file(path, "users", wanted, reading)
    features = model.features_of(table, skip_checks=skip_checks)
    if table.has("user_id"):
        why = InvalidInput("DUPLICATE_USER", "an earlier row has this id.", "user_id")
        table.set_aside(repeats(table.codes("user_id"), table.usable()), why)
    table.require_some()
    notes = [*features.notes, *(f"Caution: {caution}" for caution in model.cautions)]
    return Audience(table, model.schema, features.values, model.predict(features.values), notes)


def repeats(codes: NDArray[np.int32], among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Marks the rows of `among` whose code also occurs in an earlier one."""
    later = among.copy()
    later[np.flatnonzero(among)[np.unique(codes[among], return_index=True)[1]]] = False
    return later


def arm_numbers(model: UpliftModel, names: Sequence[str], flag: str) -> list[int]:
    """Returns the index of each named arm, or with no names those of all the model's arms."""
    known = [arm.casefold() for arm in model.arms]
    for name in names:
        if name.casefold() not in known:
            message = f"{name!r} is not one of the model's arms: {', '.join(model.arms)}."
            raise InvalidInput("UNKNOWN_ARM", message, flag)
    return [known.index(name.casefold()) for name in names] or list(range(len(known)))


def best_rows(rows: NDArray[np.intp], uplift: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Returns up to `count` rows with a positive uplift, best first. Earlier rows win ties."""
    ranked = rows[np.argsort(-uplift[rows], kind="stable")[:count]]
    return ranked[uplift[ranked] > 0]
