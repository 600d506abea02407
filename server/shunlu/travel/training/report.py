"""An evaluation, for the terminal, for programs and as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot
from shunlu.travel.training.evaluation import OWN, POPULAR, Results

SERVED = "served pipeline"
_FIRST_VISITS = (
    "A first visit is to an item that the user had not met. For these, every contender lists only "
    "such items, as Recommend does with only_new."
)


class Evaluation:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._overall = {name: results.mean(hits) for name, hits in results.hits.items()}
        self._first = {
            name: results.mean(results.new_hits[name], True) for name in (SERVED, POPULAR)
        }
        self._unasked = results.mean(results.hits[SERVED], True)
        self._gains = {name: results.gain(SERVED, name) for name in (POPULAR, OWN)}

    def table(self) -> list[Sequence[str]]:
        return [
            ("", "Recall@10", "on first visits"),
            *((name, cell(e), cell(self._first.get(name))) for name, e in self._overall.items()),
        ]

    def findings(self) -> list[str]:
        results = self._results
        found = ", ".join(f"{name} {n:,}" for name, n in results.channels[SERVED].most_common())
        unasked = f"The usual list, with its repeats, holds {cell(self._unasked)} of them."
        return [
            f"{len(results.users):,} actions were predicted, and {results.is_first.sum():,} were "
            "first visits. Intervals are 95%, over users.",
            *(f"Gain over {name}: {cell(gain, '+.3f')}." for name, gain in self._gains.items()),
            *([f"{_FIRST_VISITS} {unasked}"] if self._unasked else []),
            f"Hits that each channel found: {found or 'none'}.",
        ]

    def write(
        self, folder: Path, title: str, notes: Sequence[str], about: Mapping[str, Any]
    ) -> None:
        page = Report(title)
        page.table(self.table())
        page.text(*self.findings())
        estimates = {name: each for name, each in self._overall.items() if each}
        plot = interval_plot([*estimates], [*estimates.values()], "Recall@10")
        page.figure(plot, "The share of actions whose item was in the first ten of the catalogue.")
        page.heading("The log and the training")
        page.text(*notes)
        page.save(folder, self._figures() | dict(about))

    def _figures(self) -> dict[str, Any]:
        def value(estimate: Estimate | None) -> float | None:
            return estimate.value if estimate else None

        return {
            "recall_at_10": value(self._overall[SERVED]),
            "first_visit_recall_at_10": value(self._first[SERVED]),
            "first_visit_recall_at_10_without_only_new": value(self._unasked),
            "predicted": len(self._results.users),
            "first_visits": int(self._results.is_first.sum()),
            "overall": self._overall,
            "on_first_visits": self._first,
            "gain_over": self._gains,
            "hits_by_channel": self._results.channels[SERVED],
        }


def cell(estimate: Estimate | None, spec: str = ".3f") -> str:
    return format(estimate, spec) if estimate else "-"
