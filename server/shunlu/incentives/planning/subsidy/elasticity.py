"""An uplift model's probability of an order, for each query and level of subsidy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.planning.subsidy.clock import Integers
from shunlu.incentives.planning.subsidy.features import query_features
from shunlu.incentives.planning.subsidy.queries import QueryFile, read_pois
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT
from shunlu.incentives.uplift.levels import amounts_of
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.models.repository import Version
from shunlu.tables import TableSource
from shunlu.tables.columns import bare
from shunlu.zones import time_zone
from shunlu_kernels.earth import Floats

MAX_LEVELS = 64

Encoded = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Elasticity:
    model: UpliftModel
    amounts: tuple[float, ...]  # By level, rising from 0.
    arms: Integers  # The model's arm for each level after that.

    @classmethod
    def of(cls, version: Version) -> "Elasticity":
        model = UpliftModel(version)
        if model.is_money:
            message = f"{version} predicts {model.outcome}, an amount. It must predict an order."
            raise InvalidInput("BAD_MODEL", f"{message} Train it on a binary --outcome.")
        control, *parsed = amounts_of([model.control, *model.arms])
        if control:
            message = f"{version} has the control {model.control}. Train it with --control 0."
            raise InvalidInput("BAD_MODEL", message)
        amounts = [amount or 0.0 for amount in parsed]
        for arm, amount in zip(model.arms, amounts, strict=True):
            if not 0 < amount <= MAX_AMOUNT:
                message = f"{version} has the arm {arm!r}. Arms must be amounts off, such as 2.5."
                raise InvalidInput("BAD_MODEL", message)
        if len(amounts) >= MAX_LEVELS:
            raise InvalidInput("TOO_LARGE", f"{version} has more than {MAX_LEVELS} levels.")
        return cls(model, (0.0, *sorted(amounts)), np.argsort(amounts))

    def of_file(
        self, file: QueryFile, pois: TableSource | None, *, skip_checks: bool = False
    ) -> Floats:
        """Checks a user's queries against the training set, and predicts for them."""
        schema, source = self.model.schema, file.rows.source
        table, own, notes = source.read(self.model.columns()), {}, list[str]()
        if names := tuple(filter(table.has, schema.names)):
            values, notes = Schema(names, schema.codes).encode({n: table.texts(n) for n in names})
            own = dict(zip(names, values[file.kept].T, strict=True))
        points = read_pois(pois, source.options) if pois else None
        zone = time_zone(source.options.timezone)
        computed = query_features(file.queries, file.queries, zone, points)
        read = {bare(name) for name in schema.names if name not in own}
        if blank := ", ".join(
            n for n in computed if bare(n) in read and np.isnan(computed[n]).all()
        ):
            notes.append(
                f"These features need earlier days and `ordered`, and are missing: {blank}."
            )
        if skip_checks:
            known = set(map(bare, computed))
            for name in (n for n in schema.names if n not in own and bare(n) not in known):
                own[name] = np.full(len(file.queries), np.nan, np.float32)
                notes.append(f"{source.path} has no column {name}, so it counts as missing.")
        for note in notes:
            source.options.notify(note)
        features = self._features(computed, own)
        for note in self.model.check(features, source.path, skip_checks=skip_checks):
            source.options.notify(note)
        return self._predicted(features)

    def probabilities(self, computed: Mapping[str, Floats], own: Encoded) -> Floats:
        """Predicts by query and level."""
        return self._predicted(self._features(computed, own))

    def _features(self, computed: Mapping[str, Floats], own: Encoded) -> NDArray[np.float32]:
        """A file's column overrides a computed feature."""
        ours = {bare(name): values for name, values in computed.items()}
        columns = [
            own[name] if name in own else self._encoded(name, ours)
            for name in self.model.schema.names
        ]
        return np.column_stack(columns).astype(np.float32)

    def _predicted(self, features: NDArray[np.float32]) -> Floats:
        baseline, uplift, _ = self.model.predict(features)
        probabilities = np.column_stack([baseline, baseline[:, None] + uplift[:, self.arms]])
        return probabilities.clip(0, 1).astype(np.float64)

    def _encoded(self, name: str, computed: Mapping[str, Floats]) -> Floats:
        if bare(name) not in computed:
            fix = "Give --pois FILE" if "_pois" in name else f"Name yours with --column {name}=NAME"
            message = f"The queries have no column {name}, which the model reads. {fix}."
            raise InvalidInput("MISSING_COLUMN", message)
        if (categories := self.model.schema.codes.get(name)) is None:
            return computed[bare(name)]
        codes = dict(zip(amounts_of(list(categories)), categories.values(), strict=True))
        return np.array([codes.get(value, np.nan) for value in computed[bare(name)].tolist()])
