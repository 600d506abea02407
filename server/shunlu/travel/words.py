"""Items and travellers as bags of words. The two towers share one vector for each word."""

from collections.abc import Iterable, Sequence
from math import isnan

import h3.api.basic_int as h3

from shunlu.geo import Place
from shunlu.travel.actions import FACETS, MAX_TRAITS
from shunlu.travel.catalogue import Item
from shunlu.travel.points import place_of
from shunlu.travel.state import State
from shunlu.travel.traveller import Shelf
from shunlu_kernels.travel_history import Point

# From a region down to a few streets.
_RESOLUTIONS = (4, 6, 7, 8)
_PRICE_BANDS = 5
USER_WORDS = len(_RESOLUTIONS) + 1 + len(FACETS) + MAX_TRAITS


def item_words(item: Item, price_rank: float) -> list[str]:
    """The id comes first. All the others are there for an item that training never met."""
    price = [] if isnan(price_rank) else [f"price={int(_PRICE_BANDS * price_rank)}"]
    tags = (f"tag={tag}" for tag in item.tags)
    return [f"id={item.id}", *_cells(item.place), *_topics(item.topics), *price, *tags]


def user_words(state: State, focus: Point, destination: str) -> list[str]:
    searches = state.traveller.shelves[Shelf.SEARCHES]
    return [
        *_cells(place_of(focus)),
        *_topics(("", destination, "")),
        *(_topics(searches[-1].topics) if searches else ()),
        *(f"trait={trait}" for trait in state.traveller.profile.traits),
    ]


class Vocabulary:
    """Codes start at 1, and 0 pads."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words
        self._codes = {word: code for code, word in enumerate(words, 1)}

    def codes(self, words: Iterable[str], width: int) -> list[int]:
        known = [code for word in words if (code := self._codes.get(word))]
        return known + [0] * (width - len(known))


def _cells(place: Place | None) -> list[str]:
    if place is None:
        return []
    return [f"cell={h3.latlng_to_cell(place.lat, place.lng, size):x}" for size in _RESOLUTIONS]


def _topics(topics: Sequence[str]) -> list[str]:
    return [f"{facet}={topic}" for facet, topic in zip(FACETS, topics, strict=True) if topic]
