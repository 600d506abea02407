"""A trained model with another catalogue."""

import numpy as np

from shunlu.travel.actions import Action, Kind
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.model import TravelModel
from shunlu.travel.recall import Query, Recall
from shunlu.travel.towers import Towers, item_codes, item_vectors
from shunlu.travel.training.indexing import build_index
from shunlu.travel.traveller import Traveller
from shunlu_kernels.travel_history import Singles


def with_catalogue(model: TravelModel, catalogue: Catalogue) -> TravelModel:
    """Nothing is learnt again: the item tower gives each item its vector from its attributes."""
    old = model.recall
    rows = np.array([old.catalogue.rows.get(item.id, -1) for item in catalogue.items])
    prior = np.ascontiguousarray(old.prior[:, rows] * (rows >= 0))
    if towers := old.towers:
        vectors = item_vectors(item_codes(catalogue, towers.vocabulary), towers.word_vectors)
        index = build_index(vectors, _made_up_tastes(old, towers))
        towers = Towers(towers.onnx, towers.vocabulary, towers.word_vectors, index)
    recall = Recall(catalogue, old.calendar, prior, towers)
    return TravelModel(model.name, recall, model.parameters, model.onnx)


def _made_up_tastes(recall: Recall, towers: Towers) -> Singles:
    """Of users who have each clicked one item, since a model keeps no real user's."""
    items = recall.catalogue.items[:: 1 + len(recall.catalogue) // 300]
    travellers = (Traveller(actions=[Action(0, Kind.CLICK, item.id)]) for item in items)
    outlooks = (recall.outlook(traveller, Query(), 60.0) for traveller in travellers)
    return np.concatenate([towers.taste(*outlook.tower_inputs()) for outlook in outlooks])
