"""The two-tower retrieval network, and its training with a sampled softmax."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.layers import embedding
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.parity import check_parity
from shunlu.learning.split import split_by_time
from shunlu.travel.recall import CONTEXT, Recall, RecommendQuery
from shunlu.travel.towers import (
    USER_TOKENS,
    Towers,
    Vocabulary,
    item_codes,
    item_tokens,
    item_vectors,
)
from shunlu.travel.training.indexing import build_index
from shunlu.travel.training.log import ActionLog
from shunlu.travel.training.replay import Replay
from shunlu_kernels.earth import Floats
from shunlu_kernels.travel_history import LATEST_FEATURES, Indices

WIDTH = 32
MAX_EXAMPLES = 1_000_000
# A user's repeats of one item have their own recall channel, and would swamp the other examples.
MAX_PER_PAIR = 2
SCHEDULE = Schedule(
    learning_rate=5e-3, batch_rows=512, max_epochs=12, checks_per_epoch=1, patience_checks=2
)
FINE_TUNING = replace(SCHEDULE, learning_rate=2e-3, max_epochs=3)
_HIDDEN = 64
_HEADS = 2
_UNIFORM_NEGATIVES = 256
_ID_DROPOUT = 0.2
_TRAIN_SHARE = 0.92
_SAMPLE_ROWS = 300


class UserTower(nn.Module):
    """Attends over the latest actions, with queries made from the user's state and profile."""

    def __init__(self) -> None:
        super().__init__()
        self.fuse = nn.Sequential(
            nn.Linear(len(CONTEXT) + 2 * WIDTH, _HIDDEN), nn.ReLU(), nn.Dropout(0.2)
        )
        self.query = nn.Linear(_HIDDEN, _HEADS * (WIDTH + LATEST_FEATURES))
        self.out = nn.Linear(_HIDDEN + (_HEADS + 2) * WIDTH, WIDTH)
        self.dropout = nn.Dropout(0.2)

    def forward(
        self, context: Tensor, tokens: Tensor, latest: Tensor, action_features: Tensor
    ) -> Tensor:
        is_action = action_features[:, :, 1:2].sign()  # Recency is 0 only in padding.
        latest = latest * is_action
        profile = tokens.sum(1)
        mean_item = latest.sum(1) / (1 + is_action.sum(1))
        hidden = self.fuse(torch.cat([context, profile, mean_item], 1))
        queries = self.query(hidden).unflatten(1, (_HEADS, -1))
        logits = queries @ torch.cat([latest, action_features], 2).mT + 30 * (is_action.mT - 1)
        attended = (logits.softmax(2) @ latest).flatten(1)
        fused = torch.cat([hidden, self.dropout(torch.cat([attended, profile, mean_item], 1))], 1)
        user_embedding: Tensor = self.out(fused) + profile + mean_item
        return user_embedding


class TwoTowers(nn.Module):
    codes: Tensor

    def __init__(self, tokens: int, codes: Indices) -> None:
        super().__init__()
        self.tokens = embedding(1 + tokens, WIDTH)
        self.tokens.padding_idx = 0
        nn.init.zeros_(self.tokens.weight[0])
        self.user = UserTower()
        self.register_buffer("codes", torch.from_numpy(codes), persistent=False)

    def items(self, rows: Tensor) -> Tensor:
        """Embeds items. Dropout on their ids teaches the attributes to embed a new item alone."""
        distinct, at = torch.unique(rows, return_inverse=True)
        codes = self.codes[distinct]
        if self.training:
            codes[:, 0] *= torch.rand(len(codes)) > _ID_DROPOUT
        vectors = embedding_bag(codes, self.tokens.weight, mode="sum", padding_idx=0)
        return nn.functional.embedding(at, vectors)


def sampled_loss(frequencies: Tensor, towers: TwoTowers, batch: Sequence[Tensor]) -> Tensor:
    """Returns the softmax loss with in-batch and uniformly sampled negatives.

    A popular item is in more batches, and so is a negative more often. The logQ correction undoes
    this: it subtracts the log of the item's sampling probability from its logit.
    """
    context, tokens, latest, action_features, targets = batch
    draws = None if towers.training else torch.Generator().manual_seed(0)
    uniform = torch.randint(len(frequencies), (_UNIFORM_NEGATIVES,), generator=draws)
    rows, at = torch.unique(torch.cat([targets, uniform]), return_inverse=True)
    vectors = towers.items(torch.cat([rows, latest.flatten()]))
    past = torch.unflatten(vectors[len(rows) :], 0, latest.shape)
    user_embedding = towers.user(context, towers.tokens(tokens), past, action_features)
    expected = len(targets) * frequencies[rows] + _UNIFORM_NEGATIVES / len(frequencies)
    log_probabilities = torch.log(-torch.expm1(-expected))
    return cross_entropy(
        user_embedding @ vectors[: len(rows)].T - log_probabilities, at[: len(targets)]
    )


def fit_towers(log: ActionLog, recall: Recall, until_s: float, seed: int) -> tuple[Towers, Towers]:
    """Returns the towers trained on actions before `until_s`, and then fine-tuned on them all."""
    vocabulary, times_s, examples = _examples(log, recall, seed)
    codes = item_codes(recall.catalogue, vocabulary)

    def fit(count: int, pretrained: TwoTowers | None) -> tuple[TwoTowers, Towers]:
        arrays = [array[:count] for array in examples]
        frequencies = torch.tensor(np.bincount(arrays[-1], minlength=len(codes)) / count).float()
        # Positions stand in for times, since a log of dates may have only one time here.
        train, validation = split_by_time(np.arange(count), [_TRAIN_SHARE])
        network = fit_network(
            lambda: pretrained or TwoTowers(len(vocabulary.tokens), codes),
            lambda network, *batch: sampled_loss(frequencies, network, batch),
            arrays if pretrained else [array[: len(train)] for array in arrays],
            [array[validation] for array in arrays],
            FINE_TUNING if pretrained else SCHEDULE,
            seed,
        ).network
        return network, _exported(network, vocabulary, [a[-_SAMPLE_ROWS:] for a in arrays])

    network, early = fit(int(times_s.searchsorted(until_s)), None)
    return early, fit(len(times_s), network)[1]


def _examples(
    log: ActionLog, recall: Recall, seed: int
) -> tuple[Vocabulary, Floats, list[NDArray[Any]]]:
    """Returns a vocabulary, the examples' times, and the user tower's inputs with the targets."""
    catalogue, random = recall.catalogue, np.random.default_rng(seed)
    interactions: Counter[tuple[str, int]] = Counter()
    examples: list[tuple[Any, ...]] = []
    for user_id, time_s, traveller, _, _, rows in Replay(log).steps():
        interactions.update((user_id, row) for row in rows)
        rows = [row for row in rows if interactions[user_id, row] <= MAX_PER_PAIR]
        # The sample spans the whole log, since the first fit sees only its earlier part.
        if rows and (not examples or random.random() * len(log.entries) <= MAX_EXAMPLES):
            inputs = recall.context(traveller, RecommendQuery(), time_s).tower_inputs()
            examples += [(time_s, *inputs, row) for row in rows]
    times_s, contexts, bags, latest, action_features, targets = zip(*examples, strict=True)
    # An item that is never a target gets no embedding for its id.
    items = (item_tokens(catalogue.items[row], catalogue.price_ranks[row]) for row in set(targets))
    vocabulary = Vocabulary(sorted(set().union(*bags, *items)))
    tokens = np.array([vocabulary.codes(bag, USER_TOKENS) for bag in bags])
    tokens = tokens[:, : 1 + np.count_nonzero(tokens, axis=1).max()]
    arrays = [np.stack(contexts), tokens, np.concatenate(latest), np.concatenate(action_features)]
    return vocabulary, np.array(times_s), [*arrays, np.array(targets)]


def _exported(network: TwoTowers, vocabulary: Vocabulary, sample: list[NDArray[Any]]) -> Towers:
    token_vectors = network.tokens.weight.detach().numpy().copy()
    vectors = item_vectors(network.codes.numpy(), token_vectors)
    context, tokens, latest, action_features, _ = sample
    tokens = np.pad(tokens, ((0, 0), (0, USER_TOKENS - tokens.shape[1])))
    inputs = {"context": context, "words": token_vectors[tokens]}
    inputs |= {"latest": vectors[latest], "marks": action_features}
    graph = export_network(network.user, inputs, ["taste"])
    embeddings = predict(network.user, list(inputs.values()))
    check_parity(graph, inputs, {"taste": embeddings}, "torch")
    index = build_index(vectors, embeddings)
    return Towers(graph.SerializeToString(), vocabulary, token_vectors, index)
