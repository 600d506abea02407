"""The two-tower model as it serves: the user tower runs, and the items' vectors are looked up."""

import numpy as np

from shunlu.models.runtime import Session
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.index import ItemIndex
from shunlu.travel.words import USER_WORDS, Vocabulary, item_words
from shunlu_kernels.travel_history import Rows, Singles


class Towers:
    def __init__(
        self, onnx: bytes, vocabulary: Vocabulary, word_vectors: Singles, index: ItemIndex
    ) -> None:
        if word_vectors.shape != (len(vocabulary.words) + 1, index.vectors.shape[1]):
            raise ValueError("the words' vectors do not fit the vocabulary")
        self.onnx = onnx
        self.vocabulary = vocabulary
        self.word_vectors = word_vectors
        self.index = index
        self._session = Session("the user tower", onnx)

    def taste(self, context: Singles, words: list[str], latest: Rows, marks: Singles) -> Singles:
        """One row, to multiply the items' vectors by."""
        codes = self.vocabulary.codes(words, USER_WORDS)
        inputs = {
            "context": context[None],
            "words": self.word_vectors.take([codes], 0),
            "latest": self.index.vectors.take(latest, 0),
            "marks": marks,
        }
        return self._session.run(["taste"], inputs)[0]


def item_codes(catalogue: Catalogue, vocabulary: Vocabulary) -> Rows:
    bags = list(map(item_words, catalogue.items, catalogue.price_ranks))
    width = max(map(len, bags))
    # The id keeps the first column, known or not.
    rows = [vocabulary.codes(bag[:1], 1) + vocabulary.codes(bag[1:], width - 1) for bag in bags]
    return np.array(rows, np.int64)


def item_vectors(codes: Rows, word_vectors: Singles) -> Singles:
    """The item tower: the sum of the vectors of an item's words."""
    vectors = np.zeros((len(codes), word_vectors.shape[1]), np.float32)
    for column in codes.T:
        vectors += word_vectors[column]
    return vectors
