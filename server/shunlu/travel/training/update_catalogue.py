"""Gives a trained model another catalogue, without training."""

import numpy as np

from shunlu.travel.actions import Action, ActionKind
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.model import TravelModel
from shunlu.travel.recall import Recall, RecommendQuery
from shunlu.travel.towers import Towers, item_codes, item_vectors
from shunlu.travel.training.indexing import build_index
from shunlu.travel.traveller import Traveller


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
    return TravelModel(model.name, recall, model.parameters, model.onnx, model.selector_onnx)
