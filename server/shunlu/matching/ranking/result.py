"""Defines the result of ranking one search, and the columns that the logs record of it."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from shunlu._native import CHANNELS, REASONS, Shortlist
from shunlu.errors import InvalidInput
from shunlu.events.folder import as_times
from shunlu.events.responses import Query, Response
from shunlu.matching.ranking.features import FIGURE_COLUMNS, Matrix
from shunlu.models.runtime import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RankingLayout:
    names: tuple[str, ...]
    demotion_names: tuple[str, ...]
    shadow: Model | None
    sort_by: str = ""
    """This names the sort that ordered the list. It is empty where the ranker did."""

    def columns(self, details: NDArray[np.void], features: Matrix) -> dict[str, NDArray[Any]]:
        return {
            "score": details["score"],
            "channels": _in_words(details["channels"], tuple(CHANNELS)),
            "demotions": _in_words(details["demotions"], self.demotion_names),
            "sort_by": np.full(len(details), self.sort_by, object),
            "item_cell": details["start_cell"],
            "item_end_cell": details["end_cell"],
            "due": as_times(details["dropoff_time_s"]),
            "shadow": np.full(len(details), self.shadow.name if self.shadow else "", object),
            "shadow_score": self._shadow_scores(features),
        }

    def _shadow_scores(self, features: Matrix) -> NDArray[np.float32]:
        if self.shadow and len(features):
            columns = [self.names.index(name) for name in self.shadow.features]
            try:
                return self.shadow.score(features.take(columns, axis=1))
            except InvalidInput as error:
                log.warning("shadow failed", extra={"why": str(error)})
        return np.full(len(features), np.nan, np.float32)


class Ranking(Struct, kw_only=True):
    """The result of one search: the listed matches, and what the logs record about them."""

    query: Query
    layout: RankingLayout
    arms: str
    sequence: int
    ranker: str
    fallback: str
    """This says why the rule ranked in place of a model. It is empty if nothing went wrong."""
    ids: list[str]
    """The ids of the listed items are in order, best first."""
    rows: NDArray[np.void]
    """Each row is a `Ranked` of cpp/ranking/ranked.h: a match, its score, channels and demotions.
    """
    features: Matrix
    shortlist: Shortlist
    """This keeps alive all that the rows point to."""

    @property
    def feasible_count(self) -> int:
        """Counts the feasible matches that pass the filter, and `filtered_count` the others."""
        return self.shortlist.feasible_count

    @property
    def filtered_count(self) -> int:
        return self.shortlist.filtered_count

    @property
    def fallen(self) -> dict[str, int]:
        """Counts the items that cannot be listed by their reason, for the API's `fallen`."""
        rejected = zip(REASONS, self.shortlist.rejected, strict=True)
        counts = *rejected, ("FILTERED", self.filtered_count)
        return {reason: n for reason, n in counts if n}

    def only(self, places: list[int]) -> "Ranking":
        """Returns the ranking with only the matches at these places of its list."""
        # NumPy would copy only the fields that it knows, and a row has others.
        rows = self.rows.view(f"V{self.rows.itemsize}")[places].view(self.rows.dtype)
        ids = [self.ids[place] for place in places]
        return replace(self, ids=ids, rows=rows, features=self.features[places])

    def response(self, request_id: str) -> Response:
        return Response(
            request_id=request_id,
            query=self.query,
            ranker=self.ranker,
            arms=self.arms,
            sequence=self.sequence,
            layout=self.layout,
            listed_ids=self.ids,
            details=self.rows,
            features=self.features,
            figures=self.features.take(FIGURE_COLUMNS, axis=1),
            sample=self.shortlist.sample(),
        )


def _in_words(bits: NDArray[np.uint32], names: tuple[str, ...]) -> NDArray[np.object_]:
    distinct, which = np.unique(bits, return_inverse=True)
    words = [";".join(n for bit, n in enumerate(names) if each >> bit & 1) for each in distinct]
    return np.array(words, object)[which]
