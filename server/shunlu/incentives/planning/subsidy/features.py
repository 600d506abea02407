"""Point-in-time features of a query, whose statistics come from strictly earlier days."""

import re
from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.incentives.planning.subsidy.clock import Integers, local_s, weekday_of
from shunlu.incentives.planning.subsidy.queries import Pois, Queries
from shunlu.incentives.subsidy.cells import ParentMask, cells_of
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats, to_space

WINDOW_DAYS = 7
MAX_POI_CATEGORIES = 12
_RESOLUTION, _PAIR_RESOLUTION = 8, 7
# A rate is smoothed towards the overall rate, whose weight is this many queries.
_PRIOR_QUERIES = 10


def query_features(
    queries: Queries, history: Queries, zone: ZoneInfo, pois: Pois | None = None
) -> dict[str, Floats]:
    """`history` may hold the queries themselves, and later ones. Unknown values are NaN."""
    local = local_s(queries.time_s, zone)
    ends = (to_space(np.ascontiguousarray(at)) for at in (queries.origins, queries.destinations))
    features = {
        **queries.places(),
        "price": queries.price,
        "hour": np.round(local % DAY_S / 3600, 2),
        "weekday": weekday_of(local) + 1.0,
        "distance_m": np.round(np.linalg.norm(np.subtract(*ends), axis=1)),
    }
    keys = _keys(queries, local)
    past_local = local_s(history.time_s, zone)
    past_keys = keys if history is queries else _keys(history, past_local)
    features |= _statistics(keys, local // DAY_S, past_keys, past_local // DAY_S, history.ordered)
    if pois:
        features |= _poi_counts(keys, pois)
    return features


def _keys(queries: Queries, local: Integers) -> dict[str, Integers]:
    origin = cells_of(queries.origins, _RESOLUTION)
    destination = cells_of(queries.destinations, _RESOLUTION)
    # Cells of this resolution differ in only 28 bits, so a pair fits in one integer.
    here, there = (
        ParentMask.to(_PAIR_RESOLUTION).of(cell) >> 24 & (1 << 28) - 1
        for cell in (origin, destination)
    )
    return {
        "origin": origin,
        "destination": destination,
        "pair": here << 28 | there,
        "hour": local % DAY_S // 3600,
    }


def _statistics(
    keys: dict[str, Integers],
    day: Integers,
    past_keys: dict[str, Integers],
    past_day: Integers,
    ordered: Floats,
) -> dict[str, Floats]:
    # Days are counted among those of the history, so that a gap in it empties no window.
    logged, past_day = np.unique(past_day, return_inverse=True)
    day = np.searchsorted(logged, day)
    window_days = np.where(day > 0, np.minimum(day, WINDOW_DAYS), np.nan)
    counted = np.column_stack([np.ones(len(ordered)), ~np.isnan(ordered), np.nan_to_num(ordered)])
    _, known, orders = _window_sums(0 * day, day, 0 * past_day, past_day, counted)
    overall = orders / np.where(known > 0, known, np.nan)
    features = {}
    for name, key in keys.items():
        asked, known, orders = _window_sums(key, day, past_keys[name], past_day, counted)
        if name in ("origin", "destination"):
            features[f"{name}_daily_queries"] = asked / window_days
            features[f"{name}_daily_orders"] = np.where(overall >= 0, orders / window_days, np.nan)
        rate = (orders + _PRIOR_QUERIES * overall) / (known + _PRIOR_QUERIES)
        features[f"{name}_order_rate"] = rate
    return {name: np.round(values, 4) for name, values in features.items()}


def _window_sums(
    key: Integers, day: Integers, past_key: Integers, past_day: Integers, values: Floats
) -> Floats:
    """Sums each column of `values` under each key, over the window before each day."""
    _, ids = np.unique(np.concatenate([key, past_key]), return_inverse=True)
    span = past_day.max(initial=0) + WINDOW_DAYS + 2
    wanted, past = ids[: len(key)] * span + day, ids[len(key) :] * span + past_day
    order = np.argsort(past)
    running = np.vstack([np.zeros(values.shape[1]), np.cumsum(values[order], axis=0)])
    first, last = np.searchsorted(past[order], [wanted - WINDOW_DAYS, wanted])
    sums: Floats = running[last] - running[first]
    return sums.T


def _poi_counts(keys: dict[str, Integers], pois: Pois) -> dict[str, Floats]:
    cells = cells_of(pois.places, _RESOLUTION)
    words = np.array([re.sub(r"\W+", "_", each.casefold()).strip("_") for each in pois.categories])
    commonest = Counter(sorted(filter(None, words.tolist()))).most_common(MAX_POI_CATEGORIES)
    groups = {"pois": cells} | {f"pois_{word}": cells[words == word] for word, _ in commonest}
    features = {}
    for end in ("origin", "destination"):
        for name, group in groups.items():
            first, last = np.searchsorted(np.sort(group), [keys[end], keys[end] + 1])
            features[f"{end}_{name}"] = (last - first).astype(np.float64)
    return features
