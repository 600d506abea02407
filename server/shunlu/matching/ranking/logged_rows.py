"""Gives any model its features from logged rows, whose attributes are JSON objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.attributes import AttributeReader, Attributes
from shunlu.features.schema import Schema
from shunlu.matching.ranking.features import PARTIES, Matrix, is_attribute

_decode = msgspec.json.Decoder(dict[str, str]).decode


def attributes_column(party: str) -> str:
    return f"{party}_attributes"


def as_json(attributes: Attributes) -> str:
    return msgspec.json.encode(attributes).decode() if attributes else ""


@dataclass(frozen=True)
class LoggedAttributes:
    """Holds a column of attributes, with each distinct text decoded once."""

    texts: list[str]
    which: NDArray[np.intp]

    @classmethod
    def of(cls, column: NDArray[np.object_]) -> "LoggedAttributes":
        numbers: dict[str, int] = {}
        which = [numbers.setdefault(text, len(numbers)) for text in column.tolist()]
        return cls(list(numbers), np.array(which, np.intp))

    @cached_property
    def distinct(self) -> list[dict[str, str]]:
        try:
            return [_decode(text) if text else {} for text in self.texts]
        except msgspec.DecodeError as error:
            message = f"The logs have attributes that are no JSON object of texts: {error}."
            raise InvalidInput("BAD_LOGS", message) from error

    def values(self, reader: AttributeReader) -> Matrix:
        distinct = np.array(list(map(reader.usable_values, self.distinct)), np.float32)
        return distinct.reshape(len(self.texts), len(reader.names))[self.which]


@dataclass(frozen=True)
class LoggedRows:
    names: Sequence[str]
    features: Matrix
    """This has a column for each of `names`."""
    columns: Mapping[str, NDArray[Any]]
    """These have the attributes, under the logs' names. A party with none may be left out."""

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Any) -> "LoggedRows":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return LoggedRows(self.names, self.features[rows], columns)

    @cached_property
    def attributes(self) -> dict[str, LoggedAttributes]:
        given = ((party, self.columns.get(attributes_column(party))) for party in PARTIES)
        return {party: LoggedAttributes.of(texts) for party, texts in given if texts is not None}

    def matrix(self, schema: Schema) -> Matrix:
        """Returns the features of a model. An attribute that was not logged is missing."""
        matrix = np.full((len(self), len(schema.names)), np.nan, np.float32)
        for at, name in enumerate(schema.names):
            if not is_attribute(name):
                matrix[:, at] = self.features[:, self.names.index(name)]
        for party in PARTIES:
            reader = AttributeReader(schema, f"{party}.")
            if reader.names and party in self.attributes:
                columns = list(map(schema.names.index, reader.names))
                matrix[:, columns] = self.attributes[party].values(reader)
        return matrix
