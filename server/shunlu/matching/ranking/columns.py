"""Lays out one scene's feature matrix, and says where the user's own features come from."""

import math
from collections.abc import Sequence

from shunlu._native import AttributeColumn, CategoryCodes, ItemFeatures, ProfileColumns
from shunlu.events.responses import Query
from shunlu.features.attributes import AttributeReader, Attributes
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema, respelled
from shunlu.matching.items import Order, Trip
from shunlu.matching.packed_attributes import key_hash, word_hash
from shunlu.matching.ranking.features import (
    HABITS,
    LISTED_PREFIX,
    REAL_TIME,
    REQUEST,
    feature_names,
    is_attribute,
)

NO_SCHEMA = Schema((), {})


def other_party(topic: str) -> str:
    return Trip.KIND if topic == Order.KIND else Order.KIND


def describes(profiles: Profiles, kind: str) -> bool:
    """Says whether they apply to the owner of an order or a trip. Habits are a driver's."""
    return kind == Trip.KIND or profiles.names[0] not in HABITS


class FeatureColumns:
    """The logged features come first, and then the attributes that one model reads.

    `topic` is the kind of item that the scene lists.
    """

    def __init__(
        self, topic: str, profiles: Sequence[Profiles], schema: Schema = NO_SCHEMA
    ) -> None:
        self._topic = topic
        self._profiles = profiles
        self._listed_profiles = [each for each in profiles if describes(each, topic)]
        self._codes = schema.codes
        listed = [LISTED_PREFIX + name for each in self._listed_profiles for name in each.names]
        self.logged = feature_names([*(n for each in profiles for n in each.names), *listed])
        self._requester = AttributeReader(schema, f"{other_party(topic)}.")
        self._request = AttributeReader(schema, f"{REQUEST}.")
        of_item = AttributeReader(schema, f"{topic}.").names
        self.names = (*self.logged, *of_item, *self._requester.names, *self._request.names)
        self.of_items = frozenset((*listed, *of_item))
        self._by_item = [math.nan] * len(self.of_items)

    def shared_values(
        self, query: Query, calendar_values: list[float], own: Attributes, of_request: Attributes
    ) -> list[float]:
        """Returns a row's values after CONTEXT, with NaN where they differ by item."""
        values = [math.nan] * len(REAL_TIME) + calendar_values
        for profiles in self._profiles:
            applies = describes(profiles, other_party(self._topic))
            values += profiles.at(query.user_id if applies else "", query.time_s)
        values += self._by_item
        if self._requester.names:
            values += self._requester.usable_values(own)
        if self._request.names:
            values += self._request.usable_values(of_request)
        return values

    def item_features(self, names: Sequence[str]) -> ItemFeatures | None:
        """Returns what writes the items' own features into rows with these columns."""
        columns = {name: at for at, name in enumerate(names) if name in self.of_items}
        if not columns:
            return None
        attributes = [
            AttributeColumn(column=at, key=key_hash(name.partition(".")[2]), codes=self._of(name))
            for name, at in columns.items()
            if is_attribute(name)
        ]
        profiles = [
            ProfileColumns(
                profiles=each.index,
                fields_and_columns=[
                    (field, columns[LISTED_PREFIX + name])
                    for field, name in enumerate(each.names)
                    if LISTED_PREFIX + name in columns
                ],
            )
            for each in self._listed_profiles
        ]
        return ItemFeatures(attributes=attributes, profiles=profiles, width=len(names))

    def _of(self, name: str) -> CategoryCodes | None:
        if name not in self._codes:
            return None
        known = self._codes[name]
        codes = {respelled(word): code for word, code in known.items()} | known
        return CategoryCodes([(word_hash(word), code) for word, code in codes.items()])
