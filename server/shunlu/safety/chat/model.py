"""Serves a chat classifier: a frozen sentence encoder with a small head, in one ONNX graph."""

from typing import Annotated

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of, reading_arrays
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.safety.chat.cache import CueCache
from shunlu.safety.chat.extra import missing_extra
from shunlu.safety.chat.tokens import INPUT, TokenEmbedder
from shunlu.safety.cues import Cue

CHAT = "chat"
LAYOUT_VERSION = 1
CUES = {
    "distress": Cue.DISTRESS,
    "payment": Cue.PAYMENT,
    "cancel": Cue.CANCEL,
    "others": Cue.OTHERS,
}
"""The classifier decides these cues, and its outputs are in this order."""
MARGINS = "margins"
"""This output has each cue's score less its threshold."""
HOLDOUT_MARGINS = "holdout_margins"
"""This output is from the head as it was before its refit on the test set."""


class ChatConfig(msgspec.Struct, frozen=True):
    layout_version: int
    encoder: str
    max_tokens: Annotated[int, msgspec.Meta(ge=1)]


class ChatModel:
    def __init__(self, version: Version, output: str = MARGINS) -> None:
        self.name = str(version)
        self.cache = CueCache()
        config = config_of(version, ChatConfig, LAYOUT_VERSION, CHAT)
        if advice := missing_extra():
            raise InvalidInput("BAD_MODEL", f"{version} cannot be loaded. {advice}")
        self._output = output
        self._session = Session(self.name, version.onnx)
        with reading_arrays(version):
            self._embedder = TokenEmbedder(self.name, version.arrays, config.max_tokens)
            self._infer("a first message")

    def classify(self, passage: str) -> Cue:
        """Runs the encoder, which takes milliseconds, unless the cache has the passage."""
        if (found := self.cache.get(passage)) is None:
            self.cache.put(passage, found := self._infer(passage))
        return found

    def _infer(self, passage: str) -> Cue:
        found = Cue(0)
        for sequence in self._embedder.sequences(passage):
            (margins,) = self._session.run([self._output], {INPUT: sequence})
            if margins.shape != (len(CUES),) or not np.isfinite(margins).all():
                message = f"{self.name} gave other than one finite score for each cue."
                raise InvalidInput("BAD_MODEL", message)
            found |= sum(cue for cue, at in zip(CUES.values(), margins, strict=True) if at > 0)
        return found
