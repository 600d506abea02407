"""Turns text into the word embeddings that the encoder's graph takes, in training and serving."""

import unicodedata

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.repository import Arrays

INPUT = "word_embeddings"


class TokenEmbedder:
    """The int8 table is most of a model. Outside the graph, ONNX Runtime makes no copies of it."""

    def __init__(self, name: str, arrays: Arrays, max_tokens: int) -> None:
        from tokenizers import Tokenizer

        self._name = name
        self._table, self._scales = arrays["word_embeddings"], arrays["word_scales"]
        self._max_tokens = max_tokens
        definition = arrays["tokenizer"].tobytes()
        try:
            self._tokenizer = Tokenizer.from_str(definition.decode()).compile()
        except Exception as error:  # The library's errors share no narrower base.
            raise InvalidInput("BAD_MODEL", f"{name} has no usable tokenizer: {error}") from error
        if self._tokenizer.get_vocab_size() > len(self._table):
            message = f"the tokenizer of {name} has more tokens than its weights have."
            raise InvalidInput("BAD_MODEL", message)

    def sequences(self, passage: str) -> list[NDArray[np.float32]]:
        """Returns one array of [tokens, width], or several if the encoder's limit requires it."""
        # Capitals would split common words into rare tokens.
        plain = unicodedata.normalize("NFKC", passage).lower()
        try:
            encoding = self._tokenizer.encode(
                plain, encode_special_tokens=True, padding=None, truncation=None
            )
        except Exception as error:  # noqa: BLE001 - its message might quote the text
            message = f"the tokenizer of {self._name} failed on a text: {type(error).__name__}."
            raise InvalidInput("BAD_MODEL", message) from None
        ids = np.array(encoding.ids, np.int64)
        parts = (ids[at : at + self._max_tokens] for at in range(0, len(ids), self._max_tokens))
        return [self._table[part] * self._scales[part] for part in parts]
