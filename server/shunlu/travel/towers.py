"""The two-tower model at inference: the user tower runs, and item vectors are looked up.

Items and users are bags of categorical tokens, whose embeddings the two towers share.
"""

from collections.abc import Iterable, Sequence
from math import isnan

import h3.api.basic_int as h3
import numpy as np

from shunlu.geo import Place
from shunlu.models.runtime import Session
from shunlu.travel.actions import FACETS, MAX_TRAITS
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.travel.index import ItemIndex
from shunlu.travel.points import place_of
from shunlu.travel.state import TravellerState
from shunlu.travel.traveller import ActionGroup
from shunlu_kernels.travel_history import Float32Array, Indices, Point

# H3 cells, from a region down to a few streets.
_RESOLUTIONS = (4, 6, 7, 8)
_PRICE_BANDS = 5
USER_TOKENS = len(_RESOLUTIONS) + 1 + len(FACETS) + MAX_TRAITS


class Vocabulary:
    """Numbers tokens from 1, since 0 is padding."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tokens
        self._codes = {token: code for code, token in enumerate(tokens, 1)}

    def codes(self, tokens: Iterable[str], width: int) -> list[int]:
        known = [code for token in tokens if (code := self._codes.get(token))]
        return known + [0] * (width - len(known))


class Towers:
    def __init__(
        self, onnx: bytes, vocabulary: Vocabulary, token_vectors: Float32Array, index: ItemIndex
    ) -> None:
        if token_vectors.shape != (len(vocabulary.tokens) + 1, index.vectors.shape[1]):
            raise ValueError("the token vectors do not match the vocabulary")
        self.onnx = onnx
        self.vocabulary = vocabulary
        self.token_vectors = token_vectors
        self.index = index
        self._session = Session("the user tower", onnx)

    def user_embedding(
        self, context: Float32Array, tokens: list[str], latest: Indices, features: Float32Array
    ) -> Float32Array:
        """Runs the user tower on the `latest` items and their actions' `features`, for one row."""
        codes = self.vocabulary.codes(tokens, USER_TOKENS)
        # Stored graphs fix these names.
        inputs = {
            "context": context[None],
            "words": self.token_vectors.take([codes], 0),
            "latest": self.index.vectors.take(latest, 0),
            "marks": features,
        }
        return self._session.run(["taste"], inputs)[0]


def user_tokens(state: TravellerState, focus: Point, destination: str) -> list[str]:
    searches = state.traveller.groups[ActionGroup.SEARCHES]
    return [
        *_cells(place_of(focus)),
        *_topics(("", destination, "")),
        *(_topics(searches[-1].topics) if searches else ()),
        *(f"trait={trait}" for trait in state.traveller.profile.traits),
    ]


def item_tokens(item: Item, price_rank: float) -> list[str]:
    """Returns the id and then the attributes, which let the tower embed a cold-start item."""
    price = [] if isnan(price_rank) else [f"price={int(_PRICE_BANDS * price_rank)}"]
    tags = (f"tag={tag}" for tag in item.tags)
    return [f"id={item.id}", *_cells(item.place), *_topics(item.topics), *price, *tags]


def item_codes(catalogue: Catalogue, vocabulary: Vocabulary) -> Indices:
    bags = list(map(item_tokens, catalogue.items, catalogue.price_ranks))
    width = max(map(len, bags))
    # The first column is the id's, even if the vocabulary lacks the id.
    rows = [vocabulary.codes(bag[:1], 1) + vocabulary.codes(bag[1:], width - 1) for bag in bags]
    return np.array(rows, np.int64)


def item_vectors(codes: Indices, token_vectors: Float32Array) -> Float32Array:
    """Runs the item tower, which sums the embeddings of each item's tokens."""
    vectors = np.zeros((len(codes), token_vectors.shape[1]), np.float32)
    for column in codes.T:
        vectors += token_vectors[column]
    return vectors


def _cells(place: Place | None) -> list[str]:
    if place is None:
        return []
    return [f"cell={h3.latlng_to_cell(place.lat, place.lng, size):x}" for size in _RESOLUTIONS]


def _topics(topics: Sequence[str]) -> list[str]:
    return [f"{facet}={topic}" for facet, topic in zip(FACETS, topics, strict=True) if topic]
