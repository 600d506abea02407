"""A feature's distribution in the training set, which a model's manifest keeps."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

BINS = 20
_MAX_ROWS = 200_000
# An empty bin would make the index infinite.
_LEAST_SHARE = 1e-4
_TAIL = 0.001
_LARGEST = np.finfo(np.float32).max


class Magnitudes(msgspec.Struct, frozen=True, array_like=True):
    """These are quantiles of the absolute values. Zeros are left out, as they show no unit."""

    least: float  # 0.1%
    lower_quartile: float
    median: float
    upper_quartile: float
    greatest: float  # 99.9%

    @classmethod
    def of(cls, nonzero: NDArray[Any]) -> "Magnitudes":
        return cls(*_quantiles(np.abs(nonzero), [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL]))


class Distribution(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The field names are the stored format. An imported model may know only its range."""

    is_categorical: bool = False
    low: float | None = None
    high: float | None = None
    """These are the least and the greatest value."""
    blank_share: float | None = None
    edges: tuple[float, ...] = ()
    """These are the bins' upper ends, which are quantiles, or the commonest categories' codes."""
    shares: tuple[float, ...] = ()
    """Each edge has its bin's share of the values, and one more bin holds the rest."""
    tails: tuple[float, float] | None = None
    """These are the 0.1% and 99.9% quantiles of the values other than zero."""
    magnitudes: Magnitudes | None = None
    is_whole: bool = False
    """Every value of a numeric feature was a whole number."""

    @classmethod
    def of(cls, values: NDArray[Any], *, is_categorical: bool = False) -> "Distribution":
        known = values[np.isfinite(values)].astype(np.float64)
        blank_share = round(1 - len(known) / max(len(values), 1), 6)
        if not len(known):
            return cls(is_categorical=is_categorical, blank_share=blank_share)
        nonzero = known[:0] if is_categorical else known[as_float32(known) != 0]
        if is_categorical:
            codes, counts = np.unique(known, return_counts=True)
            edges = np.sort(codes[np.argsort(-counts, kind="stable")[:BINS]])
        else:
            edges = np.unique(_quantiles(known, np.arange(1, BINS) / BINS))
        binned = cls(
            is_categorical=is_categorical,
            low=float(known.min()),
            high=float(known.max()),
            blank_share=blank_share,
            edges=tuple(edges.tolist()),
        )
        if len(nonzero):
            low, high = _quantiles(nonzero, [_TAIL, 1 - _TAIL])
            binned = msgspec.structs.replace(
                binned,
                tails=(low, high),
                magnitudes=Magnitudes.of(nonzero),
                is_whole=bool((nonzero == nonzero.round()).all()),
            )
        shares = binned.counts(known)[:-1] / len(known)
        return msgspec.structs.replace(binned, shares=tuple(shares.round(6).tolist()))

    def counts(self, values: NDArray[Any]) -> NDArray[np.int64]:
        """Counts the values in each bin, and then the blanks."""
        edges, known = np.array(self.edges, np.float32), as_float32(values[~np.isnan(values)])
        bins = np.searchsorted(edges, known)
        if self.is_categorical:
            bins[np.append(edges, np.nan)[bins] != known] = len(edges)
        return np.append(np.bincount(bins, minlength=len(edges) + 1), len(values) - len(known))

    def stability_index(self, counts: NDArray[Any]) -> float:
        """Returns the population stability index (PSI) of those `counts`, or NaN with no bins."""
        if self.blank_share is None or not counts.sum():
            return np.nan
        known = np.array(self.shares or [0.0]) * (1 - self.blank_share)
        expected = np.append(known, self.blank_share).clip(_LEAST_SHARE)
        found = (counts / counts.sum()).clip(_LEAST_SHARE)
        return float(((found - expected) * np.log(found / expected)).sum())


def distributions_of(
    names: Sequence[str], features: NDArray[Any], categorical: Collection[str] = ()
) -> dict[str, Distribution]:
    rows = features
    if len(rows) > _MAX_ROWS:
        rows = rows[np.random.default_rng(0).choice(len(rows), _MAX_ROWS, replace=False)]
    return {
        name: Distribution.of(column, is_categorical=name in categorical)
        for name, column in zip(names, rows.T, strict=True)
    }


def as_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    """Models see float32, so a value must tie with an edge whichever type it comes in."""
    return np.asarray(values, np.float64).clip(-_LARGEST, _LARGEST).astype(np.float32)


def _quantiles(values: NDArray[Any], levels: ArrayLike) -> list[float]:
    found = np.quantile(as_float32(values), np.asarray(levels, np.float64), method="nearest")
    # The shortest digits that give the same float32 halve the size of the JSON.
    return [float(str(each)) for each in found]
