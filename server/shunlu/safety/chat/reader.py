"""Finds the cues of text with a chat model and the word lists, for servers and for files."""

import logging
from collections.abc import Callable, Iterable
from functools import partial

from shunlu.errors import InvalidInput
from shunlu.safety.chat.model import CUES, ChatModel
from shunlu.safety.chat.passages import passages_of
from shunlu.safety.cues import Cue

WORD_LISTS = "CHAT_WORD_LISTS"
MODEL_FAILED, MODEL_BUSY, TOO_LONG = "CHAT_MODEL_FAILED", "CHAT_MODEL_BUSY", "CHAT_TOO_LONG"
FALLBACKS = WORD_LISTS, MODEL_FAILED, MODEL_BUSY, TOO_LONG

# This bounds the encoder's work for one call. A passage costs at least as much as 40 bytes do.
MAX_NEW_BYTES, _MIN_PASSAGE_BYTES = 8000, 40

# The model may add distress but never clear it, since small talk beside a call for help can drown
# it in the passage's embedding.
_OVERRULED = Cue(sum(CUES.values())) & ~Cue.DISTRESS

log = logging.getLogger(__name__)


def combined(text: str, listed: Cue, classify: Callable[[str], Cue | None]) -> Cue:
    """Corrects `listed`, the word lists' cues, by the classifier's verdict on each passage.

    `classify` gives None for a passage that it has not read. Then every listed cue stays.
    """
    verdicts = [classify(passage) for passage in passages_of(text)]
    found = listed if None in verdicts else listed & ~_OVERRULED
    for verdict in filter(None, verdicts):
        found |= verdict
    return found


class CallReader:
    """Reads the texts of one call. Only the steps of its `plan` run the model."""

    def __init__(self, model: ChatModel | None, *, has_failed: bool = False) -> None:
        """`has_failed` says that a model is promoted, but did not load."""
        self._model = model
        self._has_failed = has_failed
        self._planned: dict[str, None] = {}
        self._fallbacks: set[str] = set()

    @property
    def fallbacks(self) -> list[str]:
        """Says whether the word lists have answered in the model's place, and why."""
        return [name for name in FALLBACKS if name in self._fallbacks]

    def plan(self, texts: Iterable[str]) -> list[Callable[[], None]]:
        """Returns a step for each new passage, up to the bound. Each text is read from its end."""
        if not self._model:
            return []
        left_bytes = MAX_NEW_BYTES
        for passage in (each for text in texts for each in reversed(passages_of(text))):
            if passage not in self._planned and self._model.cache.get(passage) is None:
                if (left_bytes := left_bytes - max(len(passage.encode()), _MIN_PASSAGE_BYTES)) < 0:
                    break
                self._planned[passage] = None
        return [partial(self._classify, self._model, passage) for passage in self._planned]

    def correct(self, text: str, listed: Cue) -> Cue:
        if self._model:
            return combined(text, listed, partial(self._cached, self._model))
        if not text.isspace():
            self._fallbacks |= {WORD_LISTS, MODEL_FAILED} if self._has_failed else {WORD_LISTS}
        return listed

    def _classify(self, model: ChatModel, passage: str) -> None:
        try:
            model.classify(passage)
        except InvalidInput:
            if not self._has_failed:
                # The error is left out, since a library's message might quote the text.
                log.error("chat model failed", extra={"model": model.name})
            self._has_failed = True

    def _cached(self, model: ChatModel, passage: str) -> Cue | None:
        if (found := model.cache.get(passage)) is None:
            unfinished = MODEL_FAILED if self._has_failed else MODEL_BUSY
            self._fallbacks |= {WORD_LISTS, unfinished if passage in self._planned else TOO_LONG}
        return found


def correct_by(model: ChatModel, text: str, listed: Cue) -> Cue:
    """Reads the whole of a text, however long that takes, as the commands on files do."""
    return combined(text, listed, model.classify)
