"""Defines what a requester may ask of a list: which matches it has, and in what order."""

from typing import NamedTuple

from shunlu._native import MatchFilter, SortBy


class SearchOptions(NamedTuple):
    filter: MatchFilter | None = None
    sort_by: SortBy | None = None
    """With None, the ranker orders the list."""


NO_OPTIONS = SearchOptions()
