"""Chooses the logged attributes that a ranker learns from, and which of them are categories."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.attributes import MAX_ATTRIBUTES, bare_key, number_of
from shunlu.features.schema import Schema
from shunlu.learning.dataset import looks_like_ids
from shunlu.learning.encoder import MIN_ROWS_IN_CATEGORY
from shunlu.matching.ranking.logged_rows import LoggedAttributes, LoggedRows
from shunlu.tables.columns import bare, listed
from shunlu.tables.numbers import is_blank

MAX_CATEGORIES = 1000
_MIN_RECURRING_SHARE = 0.05


class FeatureChoice(NamedTuple):
    """Holds what the user says of the features, by their names."""

    exclude: Collection[str] = ()
    categorical: Collection[str] = ()
    """These attributes are categories, though they look like numbers."""

    def check(self, others: Sequence[str], attributes: Sequence[str]) -> None:
        for flag, asked, noun, names in (
            ("--exclude", self.exclude, "features", [*attributes, *others]),
            ("--categorical", self.categorical, "attributes", attributes),
        ):
            if strays := [name for name in asked if bare(name) not in map(bare, names)]:
                message = f"{strays[0]} is none of the {noun}: {listed(names) or 'there are none'}."
                raise InvalidInput("BAD_SETTING", message, flag)

    def keeps(self, name: str) -> bool:
        return bare(name) not in map(bare, self.exclude)


EVERY_FEATURE = FeatureChoice()


def fit_attributes(train: LoggedRows, choice: FeatureChoice) -> tuple[Schema, list[str]]:
    """Returns the schema of the training set's attributes, and notes on any that are unusable."""
    names, codes, notes = [], {}, []
    declared = set(map(bare, choice.categorical))
    for party, logged in train.attributes.items():
        by_key = sorted(_value_counts(logged).items(), key=lambda each: -each[1].total())
        if rare := [f"{party}.{key}" for key, _ in by_key[MAX_ATTRIBUTES:]]:
            notes.append(f"The rarest attributes are left out: {listed(rare)}.")
        for key, counts in sorted(by_key[:MAX_ATTRIBUTES]):
            name = f"{party}.{key}"
            words = {value: n for value, n in counts.items() if number_of(value) is None}
            names.append(name)
            if bare(name) in declared or 2 * sum(words.values()) > counts.total():
                codes[name] = _codes(counts)
                if len(codes[name]) > 100 and looks_like_ids(list(counts.elements())):
                    notes.append(f"{name} looks like an id. Leave it out with --exclude {name}.")
            elif words:
                notes.append(
                    f"{name} is text in {sum(words.values()):,} rows, such as "
                    f"{next(iter(words))[:40]!r}. They count as missing."
                )
    return Schema(tuple(names), codes), notes


def short_lived(attributes: Schema, train: LoggedRows, validation: LoggedRows) -> list[str]:
    """Names the categorical attributes whose categories hardly recur, such as a session's id.

    A server would never see one that the model knows, and would report the feature as missing.
    """
    schema = Schema(tuple(attributes.codes), attributes.codes)
    before, after = (np.isfinite(rows.matrix(schema)).mean(axis=0) for rows in (train, validation))
    return list(compress(schema.names, after < _MIN_RECURRING_SHARE * before))


def _value_counts(logged: LoggedAttributes) -> dict[str, Counter[str]]:
    """Counts the rows with each value, by the first spelling of each key."""
    spellings: dict[str, str] = {}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for attributes, rows in zip(logged.distinct, np.bincount(logged.which).tolist(), strict=True):
        for key, value in attributes.items():
            if not is_blank(value.strip()):
                counts[spellings.setdefault(bare_key(key), key)][value] += rows
    return counts


def _codes(counts: Counter[str]) -> dict[str, int]:
    """Rare categories get no code, so that the model learns from them what to make of a new one."""
    folded = Counter[str]()
    for value, count in counts.items():
        folded[value.strip().casefold()] += count
    common = (word for word, n in folded.most_common(MAX_CATEGORIES) if n >= MIN_ROWS_IN_CATEGORY)
    return {word: code for code, word in enumerate(sorted(common))}
