"""Compares a shadow with the ranker that served, on the logs of the requests that both scored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.learning.examples import Examples
from shunlu.learning.promotion import MIN_UNITS
from shunlu.learning.ranking_metrics import ndcg_by_group
from shunlu.learning.report import Report, interval_plot
from shunlu.models.repository import split_reference

_TOP = 5


@dataclass(frozen=True)
class ShadowComparison:
    shadow: str
    served: str
    request_count: int
    failed_count: int
    """The shadow gave no score in this many further requests."""
    same_first: Estimate
    same_top: Estimate
    clicked_count: int
    """So many requests had a click, and their outcome is due. NDCG@5 is measured on them."""
    served_ndcg: Estimate | None = None
    shadow_ndcg: Estimate | None = None
    gain: Estimate | None = None

    def verdict(self) -> str:
        if not self.gain:
            return (
                f"{self.clicked_count:,} requests have a click and a final outcome, and comparing "
                f"{self.shadow} with {self.served} needs {MIN_UNITS}. Let the shadow run longer, "
                "or pass --complete if nothing more will be reported."
            )
        figures = f"with an NDCG@5 gain of {self.gain:+.3f}"
        if self.gain.low > 0:
            return f"{self.shadow} is clearly better than {self.served}, {figures}. Promote it."
        outcome = "clearly worse than" if self.gain.high < 0 else "not clearly different from"
        return (
            f"{self.shadow} is {outcome} {self.served}, {figures}. The logs favour the ranker that "
            "served, so only an experiment can show that the shadow is better."
        )

    def table(self) -> list[list[str]]:
        rows = (
            ("Requests with the same first match", self.same_first, ".0%"),
            (f"Of the served top {_TOP}, also in the shadow's", self.same_top, ".0%"),
            (f"NDCG@5 of {self.served}", self.served_ndcg, ".3f"),
            (f"NDCG@5 of {self.shadow}", self.shadow_ndcg, ".3f"),
            ("The shadow's gain", self.gain, "+.3f"),
        )
        header = [f"On {self.request_count:,} requests", "with its 95% confidence interval"]
        return [header, *([name, format(each, spec)] for name, each, spec in rows if each)]

    def estimates(self) -> dict[str, Estimate]:
        return {name: each for name, each in vars(self).items() if isinstance(each, Estimate)}

    def notes(self) -> list[str]:
        notes = [
            "The shadow scores only the listed matches, so it gets no credit for others that it "
            "would have found. Demoted matches and sorted lists are left out."
        ]
        if self.gain:
            notes.append(f"NDCG@5 is of the {self.clicked_count:,} requests that had a click.")
        if self.failed_count:
            notes.append(f"The shadow failed on {self.failed_count:,} further requests.")
        return notes

    def report(self, title: str) -> Report:
        report = Report(title, self.verdict())
        report.table(self.table())
        if self.gain:
            plot = interval_plot([self.shadow], [self.gain], f"NDCG@5 gain over {self.served}", 0)
            report.figure(plot, "A 95% interval that crosses the line shows no clear difference.")
        report.text(*self.notes())
        return report


def compare_with_served(logs: LogReader, reference: str) -> ShadowComparison:
    """`reference` is a version, or a name, which stands for its latest shadow."""
    shadow, served = _latest_pair(logs, reference)
    rows = logs.columns(
        f"""SELECT dense_rank() OVER (ORDER BY time_s, request_id) AS request, score, shadow_score,
            shown AND due_s <= $end_s AS is_final, accepted,
            clicked::INT + accepted::INT + completed::INT AS grade
        FROM outcomes
        WHERE shadow = $shadow AND ranker = $served AND demotions = '' AND NOT ({logs.is_sorted})
        ORDER BY request, rank""",
        shadow=shadow,
        served=served,
        end_s=logs.end_s,
    )
    failed = np.unique(rows["request"][np.isnan(rows["shadow_score"])])
    is_scored = ~np.isin(rows["request"], failed)
    if not is_scored.any():
        message = f"{shadow} scored none of the unsorted lists in {logs.folder}."
        raise InvalidInput("NO_ROWS", message)
    rows = {name: column[is_scored] for name, column in rows.items()}
    requests = np.unique(rows["request"], return_inverse=True)[1]
    served_places = _places(requests, rows["score"])
    shadow_places = _places(requests, rows["shadow_score"])

    def agreement(top: int) -> Estimate:
        in_both = np.bincount(requests, (served_places < top) & (shadow_places < top))
        return bootstrap_mean(in_both / np.bincount(requests).clip(max=top))

    final = np.nan_to_num(rows["is_final"]).astype(bool)
    shown = Examples(
        features=np.column_stack([rows["score"], rows["shadow_score"]]).astype(np.float32),
        names=("served", "shadow"),
        categorical=frozenset(),
        groups=requests.astype(np.int64),
        grades=rows["grade"].astype(np.int64),
        labels=rows["accepted"],
        counts_ungraded_groups=False,
    )[final]
    clicked_count = len(np.unique(shown.groups[shown.grades > 0]))
    ndcgs: list[Estimate] = []
    if clicked_count >= MIN_UNITS:
        theirs, ours = (ndcg_by_group(shown, scores) for scores in shown.features.T)
        ndcgs = [bootstrap_mean(each) for each in (theirs, ours, ours - theirs)]
    counts = int(requests.max()) + 1, len(failed)
    return ShadowComparison(
        shadow, served, *counts, agreement(1), agreement(_TOP), clicked_count, *ndcgs
    )


def _latest_pair(logs: LogReader, reference: str) -> tuple[str, str]:
    """Returns the latest such shadow, and the ranker that served most of its requests."""
    name, number = split_reference(reference)
    found = "shadow" in logs.response_columns and logs.columns(
        """SELECT shadow, ranker FROM responses
        WHERE (shadow = $reference OR ($is_name AND starts_with(shadow, $name || '/')))
            AND shadow != ranker
        GROUP BY shadow, ranker
        ORDER BY max(max(time)) OVER (PARTITION BY shadow) DESC, count() DESC LIMIT 1""",
        reference=reference,
        name=name,
        is_name=number is None,
    )
    if not found or not len(found["shadow"]):
        message = (
            f"{logs.folder} has no request on which {reference} ran in the shadow. "
            f"Start one with `shunlu models shadow {reference}`."
        )
        raise InvalidInput("NO_ROWS", message)
    return found["shadow"][0], found["ranker"][0]


def _places(requests: NDArray[np.intp], scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """Returns each row's place in its request, from 0. Ties keep the order of the list."""
    places = np.empty(len(requests), np.intp)
    places[np.lexsort((-scores, requests))] = np.arange(len(requests))
    return places - np.searchsorted(requests, requests)
