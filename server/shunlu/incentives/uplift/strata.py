"""The groups within which a trial was randomised."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.levels import arm_key
from shunlu.incentives.uplift.trial import Floats, Rows
from shunlu.tables import Table

NAMED_STRATA = 5


@dataclass(frozen=True)
class Strata:
    table: Table
    columns: Sequence[str]
    codes: Rows  # For each row of the table.

    def note(self, rows: Rows) -> str:
        count = len(np.unique(self.codes[rows]))
        return (
            f"Users are compared only within their stratum: {count:,} by {', '.join(self.columns)}."
        )

    def listed(self, faults: dict[int, str]) -> str:
        """Names the first few strata, each with what is said of it."""
        cells = {name: self.table.coded(name) for name in self.columns}

        def name_of(stratum: int) -> str:
            row = int(np.argmax(self.codes == stratum))
            values = {name: words[codes[row]] for name, (codes, words) in cells.items()}
            return " and ".join(f"{name} {value[:40]!r}" for name, value in values.items())

        named = [f"{name_of(each)} {faults[each]}" for each in list(faults)[:NAMED_STRATA]]
        more = [f"and {len(faults) - len(named):,} more"] if len(faults) > len(named) else []
        return "; ".join(named + more)

    def with_every_arm(
        self, rows: Rows, arms: Rows, names: Sequence[str]
    ) -> tuple[Rows, list[str]]:
        """Keeps the rows of the strata in which every arm has a positive propensity."""
        sizes = np.zeros((self.codes.max() + 1, len(names)), np.int64)
        np.add.at(sizes, (self.codes[rows], arms[rows]), 1)
        kept = rows[sizes.min(axis=1)[self.codes[rows]] > 0]
        if len(kept) == len(rows):
            return rows, [self.note(rows)]
        lacking = self.listed(
            {
                each: f"has no {names[sizes[each].argmin()]!r}"
                for each in np.argsort(-sizes.sum(axis=1), kind="stable").tolist()
                if sizes[each].any() and not sizes[each].all()
            }
        )
        lost = f"{len(rows) - len(kept):,} of {len(rows):,} rows are in strata that lack an arm"
        if 2 * len(kept) < len(rows):
            message = (
                f"in {self.table.path}, {lost}: {lacking}. Name only the groups that had their own "
                "randomisation. If arms were tried in different strata, train on each apart."
            )
            raise InvalidInput("NO_OVERLAP", message, "--strata")
        warning = f"Warning: {lost}, so they are left out, and the model may not fit such users"
        return kept, [self.note(kept), f"{warning}: {lacking}."]


def read_strata(table: Table, columns: Sequence[str]) -> Strata:
    """Each combination of values is a stratum. A blank is a value, and letter case is ignored."""
    codes = np.zeros(len(table), np.int64)
    for column in columns:
        places, words = table.coded(column)
        keys: dict[str, int] = {}
        own = np.array([keys.setdefault(arm_key(word), len(keys)) for word in words], np.int64)
        codes = np.unique(codes * len(keys) + own[places], return_inverse=True)[1]
    return Strata(table, columns, codes)


def ranks_within(values: Floats, strata: Rows) -> Floats:
    """Returns each value's mid-rank in its stratum, from 0 to 1."""
    sizes = np.bincount(strata)
    ranks = stats.rankdata(strata * len(values) + stats.rankdata(values, "dense"))
    return np.asarray((ranks - (sizes.cumsum() - sizes)[strata] - 0.5) / sizes[strata])
