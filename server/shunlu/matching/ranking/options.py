"""Defines what a requester may ask of a list: its matches, its order, and its attributes."""

from typing import NamedTuple

from shunlu._native import MatchFilter, SortBy
from shunlu.features.attributes import NO_ATTRIBUTES, Attributes


class SearchOptions(NamedTuple):
    filter: MatchFilter | None = None
    sort_by: SortBy | None = None
    """With None, the ranker orders the list."""
    attributes: Attributes = NO_ATTRIBUTES


NO_OPTIONS = SearchOptions()
