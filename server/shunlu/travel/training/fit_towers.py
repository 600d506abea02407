"""From a log to towers that serve."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.parity import check_parity
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.recall import Query, Recall
from shunlu.travel.towers import Towers, item_codes, item_vectors
from shunlu.travel.training.indexing import build_index
from shunlu.travel.training.log import Log
from shunlu.travel.training.replay import Replay
from shunlu.travel.training.towers import TwoTowers, sampled_loss
from shunlu.travel.words import USER_WORDS, Vocabulary, item_words
from shunlu_kernels.earth import Floats

MAX_EXAMPLES = 1_000_000
# The repeats have a channel of their own, and would drown what the towers are for.
MEETINGS_PER_PAIR = 2
SCHEDULE = Schedule(
    learning_rate=5e-3, batch_rows=512, max_epochs=12, checks_per_epoch=1, patience_checks=2
)
CATCHING_UP = replace(SCHEDULE, learning_rate=2e-3, max_epochs=3)
_VALIDATION_SHARE = 0.08
_SAMPLE_ROWS = 300


@dataclass(frozen=True)
class TowerExamples:
    """In the order of time."""

    vocabulary: Vocabulary
    times_s: Floats
    arrays: list[NDArray[Any]]
    """The user tower's four inputs, as codes and rows, and then the item that was met."""


def tower_examples(log: Log, recall: Recall) -> TowerExamples:
    catalogue, query = recall.catalogue, Query()
    meetings: Counter[tuple[str, int]] = Counter()
    from_s = log.time_at(max(0.0, 1 - MAX_EXAMPLES / len(log.entries)))
    times_s, inputs, targets = [], [], []
    for moment in Replay(log).moments():
        rows = moment.met_rows(catalogue)
        meetings.update((moment.user_id, row) for row in rows)
        rows = [row for row in rows if meetings[moment.user_id, row] <= MEETINGS_PER_PAIR]
        if rows and moment.time_s >= from_s:
            outlook = recall.outlook(moment.traveller, query, moment.time_s)
            inputs += [outlook.tower_inputs()] * len(rows)
            times_s += [moment.time_s] * len(rows)
            targets += rows
    contexts, bags, latest, marks = zip(*inputs, strict=True)
    vocabulary = _vocabulary(catalogue, targets, {word for bag in bags for word in bag})
    words = np.array([vocabulary.codes(bag, USER_WORDS) for bag in bags])
    words = words[:, : 1 + np.count_nonzero(words, axis=1).max()]
    arrays = [np.stack(contexts), words, np.concatenate(latest), np.concatenate(marks)]
    return TowerExamples(vocabulary, np.array(times_s), [*arrays, np.array(targets)])


class TowerTrainer:
    """It learns up to some time, and later catches up with the rest."""

    def __init__(self, examples: TowerExamples, catalogue: Catalogue, seed: int) -> None:
        self._examples, self._seed = examples, seed
        self._codes = item_codes(catalogue, examples.vocabulary)
        self._network: TwoTowers | None = None

    def fit(self, until_s: float) -> Towers:
        count = int(self._examples.times_s.searchsorted(until_s))
        arrays = [array[:count] for array in self._examples.arrays]
        shares = torch.tensor(np.bincount(arrays[-1], minlength=len(self._codes)) / count).float()
        cut = min(round(count * (1 - _VALIDATION_SHARE)), count - 1)
        earlier, words = self._network, len(self._examples.vocabulary.words)
        self._network = fit_network(
            lambda: earlier or TwoTowers(words, self._codes),
            lambda network, *batch: sampled_loss(shares, network, batch),
            arrays if earlier else [array[:cut] for array in arrays],
            [array[cut:] for array in arrays],
            CATCHING_UP if earlier else SCHEDULE,
            self._seed,
        ).network
        return self._served(self._network, [array[-_SAMPLE_ROWS:] for array in arrays])

    def _served(self, network: TwoTowers, sample: list[NDArray[Any]]) -> Towers:
        word_vectors = network.words.weight.detach().numpy().copy()
        vectors = item_vectors(self._codes, word_vectors)
        context, words, latest, marks, _ = sample
        words = np.pad(words, ((0, 0), (0, USER_WORDS - words.shape[1])))
        inputs = {"context": context, "words": word_vectors[words]}
        inputs |= {"latest": vectors[latest], "marks": marks}
        graph = export_network(network.user, inputs, ["taste"])
        tastes = predict(network.user, list(inputs.values()))
        check_parity(graph, inputs, {"taste": tastes}, "torch")
        index = build_index(vectors, tastes)
        return Towers(graph.SerializeToString(), self._examples.vocabulary, word_vectors, index)


def _vocabulary(catalogue: Catalogue, targets: list[int], users_words: set[str]) -> Vocabulary:
    """The words of the items that were met. An item that was not gets no id of its own."""
    bags = (item_words(catalogue.items[row], catalogue.price_ranks[row]) for row in set(targets))
    return Vocabulary(sorted(users_words.union(*bags)))
