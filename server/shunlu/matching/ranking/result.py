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
from shunlu.events.responses import Columns, Query, Response
from shunlu.features.attributes import Attributes
from shunlu.matching.ranking.columns import other_party
from shunlu.matching.ranking.features import FIGURE_COLUMNS, REQUEST, Matrix
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.matching.ranking.logged_rows import LoggedRows, as_json, attributes_column
from shunlu.models.explanations import Contribution
from shunlu.models.monitor import MISSING_FEATURES, NO_FAULTS, OUT_OF_RANGE, InputFaults

log = logging.getLogger(__name__)

RULE_RANKED = "RULE_RANKED"


@dataclass(frozen=True)
class RankingLayout:
    names: tuple[str, ...]
    """These are the logged features. The model's attributes follow them in a row."""
    demotion_names: tuple[str, ...]
    learned: LearnedRanker | None
    model_columns: NDArray[np.intp]
    shadow: LearnedRanker | None
    sort_by: str = ""
    """This names the sort that ordered the list. It is empty where the ranker did."""

    def columns(
        self, details: NDArray[np.void], features: Matrix, attributes: Columns
    ) -> dict[str, NDArray[Any]]:
        """This runs as the logs are written, so the work for drift and shadows delays no call."""
        if self.learned:
            self.learned.monitor.observe(features.take(self.model_columns, axis=1))
        return {
            "score": details["score"],
            "channels": _in_words(details["channels"], tuple(CHANNELS)),
            "demotions": _in_words(details["demotions"], self.demotion_names),
            "sort_by": np.full(len(details), self.sort_by, object),
            "item_cell": details["start_cell"],
            "item_end_cell": details["end_cell"],
            "item_user_key": details["owner_key"],
            "due": as_times(details["dropoff_time_s"]),
            "shadow": np.full(len(details), self.shadow.model.name if self.shadow else "", object),
            "shadow_score": self._shadow_scores(LoggedRows(self.names, features, attributes)),
        }

    def _shadow_scores(self, rows: LoggedRows) -> NDArray[np.float32]:
        if self.shadow and len(rows):
            try:
                return self.shadow.model.score(rows.matrix(self.shadow.schema))
            except InvalidInput as error:
                log.warning("shadow failed", extra={"why": str(error)})
        return np.full(len(rows), np.nan, np.float32)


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
    own_attributes: Attributes
    request_attributes: Attributes

    @property
    def faults(self) -> InputFaults:
        """Names the model's own features that were missing or out of range for most matches."""
        if not (found := self.shortlist.faults) or not (learned := self._scored_by):
            return NO_FAULTS
        checks = learned.monitor.checks
        return InputFaults(*(tuple(checks[at].name for at in each) for each in found))

    @property
    def fallbacks(self) -> list[tuple[str, str]]:
        """Lists each fallback's reason and message, for callers that sum up many searches."""
        missing, out_of_range = self.faults
        return [
            *([(RULE_RANKED, self.fallback)] if self.fallback else []),
            *((MISSING_FEATURES, f"{name} was missing.") for name in missing),
            *((OUT_OF_RANGE, f"{name} was far out of range.") for name in out_of_range),
        ]

    def contributions(self) -> list[list[Contribution]]:
        """Explains each listed match's score, unless the rule ranked or the model cannot."""
        learned = self._scored_by
        if not (learned and learned.explainer and self.ids):
            return [[] for _ in self.ids]
        rows = self.features.take(self.layout.model_columns, axis=1)
        return learned.explainer.explain(rows, learned.model.score(rows))

    @property
    def explain_fallback(self) -> str:
        """Says why the model that ranked gives no contributions. It is empty if the model does."""
        if (learned := self._scored_by) and not learned.explainer:
            return f"{self.ranker} has no explainer. Train or import it again."
        return ""

    @property
    def _scored_by(self) -> LearnedRanker | None:
        return None if self.fallback else self.layout.learned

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
            attributes=self._logged_attributes(),
        )

    def _logged_attributes(self) -> dict[str, str | list[str]]:
        topic, logged = self.query.topic, dict[str, str | list[str]]()
        if self.ids and (texts := self.shortlist.attribute_texts(self.rows)):
            logged[attributes_column(topic)] = texts
        if self.own_attributes:
            logged[attributes_column(other_party(topic))] = as_json(self.own_attributes)
        if self.request_attributes:
            logged[attributes_column(REQUEST)] = as_json(self.request_attributes)
        return logged


def _in_words(bits: NDArray[np.uint32], names: tuple[str, ...]) -> NDArray[np.object_]:
    distinct, which = np.unique(bits, return_inverse=True)
    words = [";".join(n for bit, n in enumerate(names) if each >> bit & 1) for each in distinct]
    return np.array(words, object)[which]
