"""An uplift model's view of queries: the chance of an order at each level of subsidy."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.planning.subsidy.clock import Integers
from shunlu.incentives.planning.subsidy.queries import QueryFile
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.tables.columns import bare
from shunlu.tables.numbers import decimal_mark, parse_number
from shunlu_kernels.earth import Floats

MAX_LEVELS = 64

Encoded = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Elasticity:
    model: UpliftModel
    amounts: tuple[float, ...]  # By level, rising from 0.
    arms: Integers  # The model's arm for each level after that.

    @classmethod
    def open(cls, folder: Path) -> "Elasticity":
        model = UpliftModel.open(folder)
        if model.is_money:
            message = f"{folder} predicts {model.outcome}, an amount. It must predict an order."
            raise InvalidInput("BAD_MODEL", f"{message} Train it on a yes/no --outcome.")
        mark = decimal_mark([model.arms])
        if _amount(model.control, mark):
            message = f"{folder} has the control {model.control}. Train it with --control 0."
            raise InvalidInput("BAD_MODEL", message)
        amounts = [_amount(arm, mark) or 0.0 for arm in model.arms]
        for arm, amount in zip(model.arms, amounts, strict=True):
            if not 0 < amount <= MAX_AMOUNT:
                message = f"{folder} has the arm {arm!r}. Arms must be amounts off, such as 2.5."
                raise InvalidInput("BAD_MODEL", message)
        if len(amounts) >= MAX_LEVELS:
            raise InvalidInput("TOO_LARGE", f"{folder} has more than {MAX_LEVELS} levels.")
        return cls(model, (0.0, *sorted(amounts)), np.argsort(amounts))

    def own_features(self, file: QueryFile) -> tuple[Encoded, list[str]]:
        """Those of the model's features that the file has, with notes on their cells."""
        schema = self.model.schema
        table = file.rows.source.read(self.model.columns())
        if not (names := tuple(filter(table.has, schema.names))):
            return {}, []
        values, notes = Schema(names, schema.codes).encode({n: table.texts(n) for n in names})
        return dict(zip(names, values[file.kept].T, strict=True)), notes

    def blind_spots(self, computed: Mapping[str, Floats], own: Encoded) -> list[str]:
        read = {bare(name) for name in self.model.schema.names if name not in own}
        blank = [name for name in computed if bare(name) in read and np.isnan(computed[name]).all()]
        note = f"The model reads {', '.join(blank)}, which need earlier days and `ordered`."
        return [f"{note} They count as missing."] if blank else []

    def chances(self, computed: Mapping[str, Floats], own: Encoded) -> Floats:
        """By query and level. A file's own column wins over the computed one of that name."""
        ours = {bare(name): values for name, values in computed.items()}
        columns = [
            own[name] if name in own else self._encoded(name, ours)
            for name in self.model.schema.names
        ]
        baseline, uplift, _ = self.model.predict(np.column_stack(columns).astype(np.float32))
        chances = np.column_stack([baseline, baseline[:, None] + uplift[:, self.arms]])
        return chances.clip(0, 1).astype(np.float64)

    def _encoded(self, name: str, computed: Mapping[str, Floats]) -> Floats:
        schema = self.model.schema
        if bare(name) not in computed:
            fix = "Give --pois FILE" if "_pois" in name else f"Name yours with --column {name}=NAME"
            message = f"The queries have no column {name}, which the model reads. {fix}."
            raise InvalidInput("MISSING_COLUMN", message)
        if name not in schema.codes:
            return computed[bare(name)]
        codes = {_amount(word, "."): code for word, code in schema.codes[name].items()}
        return np.array([codes.get(value, np.nan) for value in computed[bare(name)].tolist()])


def _amount(text: str, mark: str) -> float | None:
    with suppress(ValueError):
        return parse_number(text, mark)
    return None
