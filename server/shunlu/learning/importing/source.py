"""What each reader of a format is given, and what it hands back."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Cells
from shunlu.learning.imported import ImportedModel
from shunlu.limits import check_at_most
from shunlu.tables.columns import bare, listed

MAX_BYTES = 256 * 2**20
MAX_FEATURES = 2_000
_PLACEHOLDER = re.compile(r"(Column_|f)?\d+|")

Predict = Callable[[NDArray[np.float64]], NDArray[Any]]
ReadCells = Callable[[Mapping[str, Sequence[str]]], Cells]
"""This takes each feature with its other names, and gives those columns that it finds."""


class Converted(NamedTuple):
    model: ImportedModel
    original: Predict | None
    """This runs the user's own model, in its library, on rows that the schema encoded."""
    edge_rows: NDArray[np.float64] | None = None
    """Parity is checked on these as well as on sample rows."""
    takes_extremes: bool = True
    """Parity is checked on huge values too, unless rounding would then swamp the score."""
    exported_from: Predict | None = None
    """Where `original` runs our own export of an estimator, this runs the estimator."""


@dataclass
class ModelSource:
    """A model's file, with what the user says of its features."""

    label: str
    """Messages call the model by this."""
    folder: Path | None = None
    features: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    read_cells: ReadCells | None = None
    has_later_rows: bool = False
    """The table is not the training set, so it does not replace the ranges in the model's file."""
    prefixes: Sequence[str] = ()
    """A feature's name may start with one of these and a dot, which skl2onnx writes as `_`."""
    cells: Cells = field(default_factory=dict, init=False)
    """Once the features are named, these are their columns in the training table."""
    own_names: dict[str, str] = field(default_factory=dict, init=False)
    """Once the features are named, each has its name before any renaming."""

    def damaged(self, why: object) -> InvalidInput:
        message = f"{self.label} is damaged or cut short ({why}). Save or copy it again."
        return InvalidInput("BAD_MODEL", message)

    def unsupported(self, why: str) -> InvalidInput:
        return InvalidInput("UNSUPPORTED_MODEL", f"{self.label} {why}")

    def too_many_scores(self, count: int) -> InvalidInput:
        return self.unsupported(
            f"gives {count:,} scores for each row, as a multi-class or multi-output model does, "
            "and only one can be served. Train a binary classifier or a regressor."
        )

    def name_features(self, own: Sequence[str]) -> tuple[str, ...]:
        """Returns the names to serve by. `own` are the model's, with "" where it has none."""
        check_at_most(len(own), MAX_FEATURES, "features", self.label)
        given = self._given(own)
        names = self._renamed(given)
        first: dict[str, int] = {}
        for at, name in enumerate(names):
            if (earlier := first.setdefault(bare(name), at)) != at:
                message = (
                    f"{names[earlier]!r} and {name!r} are the same name, since case, spaces and "
                    "underscores are ignored. Give each feature a name of its own, in order."
                )
                raise InvalidInput("BAD_FEATURE", message, "--features")
        self.own_names = dict(zip(names, given, strict=True))
        if self.read_cells:
            aliases = zip(names, zip(given, own, strict=True), strict=True)
            self.cells = self.read_cells(dict(aliases))
        return names

    def with_dot(self, name: str) -> str:
        prefix, _, key = name.partition("_")
        return f"{prefix}.{key}" if key and prefix in self.prefixes else name

    def _given(self, own: Sequence[str]) -> Sequence[str]:
        if not self.features:
            if all(_PLACEHOLDER.fullmatch(name) for name in own):
                message = (
                    f"{self.label} does not name its {len(own):,} features. "
                    "List them in the order of the training columns, as in --features A,B."
                )
                raise InvalidInput("NO_FEATURES", message)
            return own
        if len(self.features) != len(own):
            takes = f"takes {len(own):,} features" + (f": {listed(own)}" if all(own) else "")
            message = f"lists {len(self.features):,}, and {self.label} {takes}."
            raise InvalidInput("BAD_FEATURE", message, "--features")
        places = {bare(name): at for at, name in enumerate(own)}
        for at, name in enumerate(self.features):
            if (place := places.get(bare(name), at)) != at:
                message = (
                    f"has {name} in place {at + 1}, and {self.label} has it in place {place + 1}. "
                    f"The model's order is {listed(own)}."
                )
                raise InvalidInput("BAD_FEATURE", message, "--features")
        return self.features

    def _renamed(self, names: Sequence[str]) -> tuple[str, ...]:
        ours = {bare(theirs): name for name, theirs in self.renames.items()}
        return tuple(ours.get(bare(name), name) for name in names)
