"""Gives a trained model another catalogue, without training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu.models.distribution import distributions_of
from shunlu.models.input_checks import differences
from shunlu.travel.actions import FACETS, Action, ActionKind
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.travel.model import TravelModel
from shunlu.travel.recall import Recall, RecommendQuery
from shunlu.travel.towers import Towers, item_codes, item_vectors
from shunlu.travel.training.indexing import build_index
from shunlu.travel.traveller import Traveller

_COLUMNS = ("lat", "lng", "price", *FACETS)


def update_catalogue(model: TravelModel, catalogue: Catalogue) -> TravelModel:
    """The item tower embeds each new item from its attributes."""
    old = model.recall
    rows = np.array([old.catalogue.rows.get(item.id, -1) for item in catalogue.items])
    prior = np.ascontiguousarray(old.prior[:, rows] * (rows >= 0))
    if towers := old.towers:
        vectors = item_vectors(item_codes(catalogue, towers.vocabulary), towers.token_vectors)
        # A model keeps no real user, so the index is tuned on users who have clicked one item.
        sample = old.catalogue.items[:: 1 + len(old.catalogue) // 300]
        users = (Traveller(actions=[Action(0, ActionKind.CLICK, item.id)]) for item in sample)
        embeddings = [
            old.user_embedding(old.context(user, RecommendQuery(), 60.0)) for user in users
        ]
        index = build_index(vectors, np.concatenate(embeddings))
        towers = Towers(towers.onnx, towers.vocabulary, towers.token_vectors, index)
    recall = Recall(catalogue, old.calendar, prior, towers)
    return TravelModel(
        model.name, recall, model.parameters, model.onnx, model.selector_onnx, model.summary
    )


def catalogue_differences(old: Sequence[Item], new: Sequence[Item]) -> dict[str, str]:
    """Describes each column of the new items that is mostly blank or far out of range."""
    before = distributions_of(_COLUMNS, _columns_of(old))
    # The model has learnt nothing from a column that its catalogue lacked.
    known = {name: each for name, each in before.items() if each.low is not None}
    return differences(known, dict(zip(_COLUMNS, _columns_of(new).T, strict=True)))


def _columns_of(items: Sequence[Item]) -> NDArray[np.float64]:
    """A topic only counts as given or blank, since a catalogue may well have new ones."""
    rows = [
        (
            *((item.place.lat, item.place.lng) if item.place else (None, None)),
            item.price,
            *(0 if topic else None for topic in item.topics),
        )
        for item in items
    ]
    return np.array(rows, np.float64)
