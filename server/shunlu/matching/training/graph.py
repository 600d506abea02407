"""Embeds order types with node2vec, on the graph of the types that drivers completed in a row."""

import numpy as np
from scipy import sparse

from shunlu._native import EMBEDDING_SIZE, order_type_codes
from shunlu.events.logs import LogReader
from shunlu.features.profiles import Profiles, user_keys
from shunlu.matching.ranking.learned import USER_EMBEDDING_NAMES
from shunlu.models.repository import Arrays
from shunlu_kernels.walks import skip_gram, walk

PARAMETERS = {"p": 1.0, "q": 0.25, "walks_a_code": 20, "length": 20, "window": 4, "negatives": 5}
RECENT_RIDES = 20


def embed_order_types(logs: LogReader, price_step_minor: int) -> Arrays:
    """Returns the graph channel's arrays, or none if no driver has completed two order types."""
    rides = logs.columns(
        """SELECT user_id, price_minor, approach_m, onward_m, overlap,
            row_number() OVER (PARTITION BY user_id ORDER BY time_s DESC) AS age
        FROM outcomes WHERE topic = 'order' AND user_id != '' AND completed
            AND price_minor NOT NULL AND approach_m NOT NULL
        ORDER BY user_id, time_s, item_id"""
    )
    types = order_type_codes(
        rides["price_minor"],
        rides["approach_m"],
        rides["onward_m"],
        rides["overlap"],
        price_step_minor,
    )
    ids, driver = np.unique(rides["user_id"], return_inverse=True)
    follows = (driver[1:] == driver[:-1]) & (types[1:] != types[:-1])
    if not follows.any():
        return {}
    codes, nodes = np.unique([types[:-1][follows], types[1:][follows]], return_inverse=True)
    embeddings = _embedded(nodes.reshape(2, -1), len(codes), np.random.default_rng(0))

    node = np.searchsorted(codes, types).clip(max=len(codes) - 1)
    is_used = (codes[node] == types) & (rides["age"] <= RECENT_RIDES)
    user_embeddings = np.zeros((len(ids), EMBEDDING_SIZE))
    np.add.at(user_embeddings, driver[is_used], embeddings[node[is_used]])
    known = user_embeddings.any(axis=1)
    profiles = Profiles.of(
        USER_EMBEDDING_NAMES, user_keys(ids[known]), np.zeros(known.sum()), user_embeddings[known]
    )
    default = embeddings[node[is_used]].mean(axis=0)
    return {"codes": codes, "embeddings": embeddings, "crowd": default, **profiles.arrays}


def _embedded(pairs: np.ndarray, node_count: int, random: np.random.Generator) -> np.ndarray:
    """Returns unit vectors, for cosine similarity. Edges are undirected, so no walk stops early."""
    edges = sparse.csr_array(
        (np.ones(pairs.shape[1]), tuple(pairs)), shape=(node_count, node_count)
    )
    graph = (edges + edges.T).tocsr().sorted_indices()
    firsts = random.permutation(np.tile(np.arange(node_count), int(PARAMETERS["walks_a_code"])))
    starts, neighbours = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    length, window, negatives = (
        int(PARAMETERS[name]) for name in ("length", "window", "negatives")
    )
    walks = walk(
        starts, neighbours, graph.data, firsts, length, PARAMETERS["p"], PARAMETERS["q"], random
    )
    vectors = skip_gram(walks, node_count, EMBEDDING_SIZE, window, negatives, random)
    unit: np.ndarray = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit
