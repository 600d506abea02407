"""Finds the cues of text with a chat model and the word lists, for servers and for files."""

import logging
import re
from collections.abc import Callable, Iterable
from functools import partial

from shunlu.errors import InvalidInput
from shunlu.safety.chat.model import CUES, ChatModel
from shunlu.safety.chat.passages import passages_of
from shunlu.safety.cues import Cue
from shunlu.safety.word_lists.matching import normalised

WORD_LISTS = "CHAT_WORD_LISTS"
MODEL_FAILED, MODEL_BUSY, TOO_LONG = "CHAT_MODEL_FAILED", "CHAT_MODEL_BUSY", "CHAT_TOO_LONG"
FALLBACKS = WORD_LISTS, MODEL_FAILED, MODEL_BUSY, TOO_LONG

# This bounds the encoder's work for one call. A passage costs at least as much as 40 bytes do.
MAX_NEW_BYTES, _MIN_PASSAGE_BYTES = 8000, 40

_DECIDED = Cue(sum(CUES.values()))
_CRY = re.compile(
    r"救 ?命|救[救我人]|求救|报个?警|[打拨叫] ?1[12]0|救护车|🆘"
    r"|\b(sos|mayday|ambulance|help me|(please|send|need) help|(some|any)(one|body) help"
    r"|(call|dial|ring|get) (the |an )?(911|999|112|110|police|cops))\b"
    r"|^\W*(help\W*)+$",
    re.ASCII,
)

log = logging.getLogger(__name__)


def combined(text: str, listed: Cue, classify: Callable[[str], Cue | None]) -> Cue:
    """Corrects `listed`, the word lists' cues, by the classifier's verdict on each passage.

    `classify` gives None for a passage that it has not read. Then every listed cue stays.
    """
    verdicts = [classify(passage) for passage in passages_of(text)]
    found = listed if None in verdicts else listed & ~_DECIDED
    # No model may overrule a plain cry, nor distress in a text that it saw only in pieces.
    if Cue.DISTRESS in listed and (len(verdicts) != 1 or _CRY.search(normalised(text))):
        found |= Cue.DISTRESS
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
        """Returns a step for each new passage, up to the bound. A text's latest words come first."""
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
