"""Measures how a reader of chat does on labelled messages."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.bootstrap import Estimate, Statistic, weighted_mean
from shunlu.safety.chat.model import ChatModel
from shunlu.safety.chat.reader import correct_by
from shunlu.safety.cues import Cue, cues_in
from shunlu.safety.training.chat.messages import LabelledMessage
from shunlu.safety.training.measures import proportion, shown

HEADER = ["with the cue", "caught", "near misses", "flagged", "the rest", "flagged"]


class Rates(NamedTuple):
    """`counts` has the numbers of messages with the cue, of its near misses, and of the rest."""

    counts: list[int]
    caught: Estimate
    near_misses_flagged: Estimate
    rest_flagged: Estimate

    def cells(self) -> list[str]:
        shares = self.caught, self.near_misses_flagged, self.rest_flagged
        pairs = zip(self.counts, shares, strict=True)
        return [cell for count, share in pairs for cell in (f"{count:,}", shown(share, ".0%"))]


class Readings:
    """Holds the cues that a server would find in each message, with that model or with none."""

    def __init__(self, messages: Sequence[LabelledMessage], model: ChatModel | None) -> None:
        texts = [message.text for message in messages]
        found = [correct_by(model, x, cues_in(x)) if model else cues_in(x) for x in texts]
        self._found = np.array(found, np.int64)
        self._cues = np.array([message.cues for message in messages], np.int64)
        self._near = np.array([message.near for message in messages], np.int64)

    def rates(self, cue: Cue) -> Rates:
        has_cue, is_near, is_found = (_has(x, cue) for x in (self._cues, self._near, self._found))
        groups = has_cue, is_near & ~has_cue, ~is_near & ~has_cue
        shares = (proportion(is_found[group], np.ones(group.sum())) for group in groups)
        return Rates([int(group.sum()) for group in groups], *shares)

    def balanced_accuracy(self, cue: Cue) -> Statistic:
        has_cue = _has(self._cues, cue)
        is_right = has_cue == _has(self._found, cue)
        recall, specificity = (weighted_mean(is_right, 1.0 * x) for x in (has_cue, ~has_cue))
        return lambda weights: (recall(weights) + specificity(weights)) / 2


def _has(bits: NDArray[np.int64], cue: Cue) -> NDArray[np.bool_]:
    return bits & int(cue) > 0
