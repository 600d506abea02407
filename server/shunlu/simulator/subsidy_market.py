"""Simulated riders who ask for prices, and whose response to each subsidy is known.

Haste is an unobserved confounder: hurried riders order more often, and respond less to a subsidy.
The old policy could tell who they were and gave them less, so its log makes subsidies look useless.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from shunlu.incentives.planning.subsidy.clock import Integers, local_s, weekday_of
from shunlu.incentives.planning.subsidy.queries import Pois, Queries
from shunlu.simulator.city import CENTRE
from shunlu.units import DAY_S
from shunlu.zones import time_zone
from shunlu_kernels.earth import Floats

ZONE = time_zone("Asia/Shanghai")
FIRST_DAY = date(2024, 1, 1)
AMOUNTS = (0.0, 1.0, 2.0, 3.0, 4.0, 5.0)
QUERIES_A_DAY = 10_000
HURRIED_SHARE = 0.3

_USES = HOMES, OFFICES, LEISURE, STATION = "homes", "offices", "leisure", "station"
_SPREAD_KM = 0.8
_KM_A_DEGREE = 111.195 * np.array([1, math.cos(math.radians(CENTRE[0]))])


class _District(NamedTuple):
    north_km: float
    east_km: float
    use: str
    size: float
    wealth: float


_DISTRICTS = (
    _District(0.0, 0.0, OFFICES, 3.0, 1.0),
    _District(-4.0, 5.0, OFFICES, 1.5, 0.4),
    _District(1.0, -2.5, LEISURE, 2.0, 0.3),
    _District(-2.5, -1.0, LEISURE, 1.0, -0.4),
    _District(2.0, 3.5, STATION, 1.5, 0.0),
    _District(3.5, -4.0, HOMES, 2.0, 0.9),
    _District(5.0, 1.0, HOMES, 2.5, -0.5),
    _District(-5.0, -4.0, HOMES, 2.0, -1.0),
    _District(-1.0, 7.0, HOMES, 1.5, -0.2),
)
_CENTRES_KM = np.array([(each.north_km, each.east_km) for each in _DISTRICTS])
_SIZE, _WEALTH = np.array([(each.size, each.wealth) for each in _DISTRICTS]).T
_IS = {use: np.array([each.use == use for each in _DISTRICTS], float) for use in _USES}
_BY_WEEKDAY = np.array([0.95, 0.95, 1.0, 1.0, 1.2, 1.05, 0.85])


def midnight_s(day: date) -> float:
    return datetime.combine(day, time(), ZONE).timestamp()


def draw_queries(random: np.random.Generator, first_day: date, volumes: Sequence[float]) -> Queries:
    """Samples queries with no outcomes. `volumes` is each day's demand before seasonality."""
    times_s = midnight_s(first_day) + 60.0 * np.arange(1440 * len(volumes))
    minutes = _TimeFeatures.of(times_s)
    by_day = _activity(minutes).reshape(len(volumes), -1)
    weekdays = (first_day.weekday() + np.arange(len(volumes))) % 7
    by_day *= (np.array(volumes) * _BY_WEEKDAY[weekdays] / by_day.sum(axis=1))[:, None]
    times_s = np.repeat(times_s, random.poisson(by_day.ravel()))
    times_s = np.sort(times_s + random.integers(60, size=len(times_s)))

    when = _TimeFeatures.of(times_s)
    flow = np.outer(when.to_work - when.from_work, _IS[HOMES] - _IS[OFFICES])
    nightlife = np.outer(when.going_out, _IS[LEISURE])
    start = _pick(random, np.log(_SIZE) + flow + 0.5 * nightlife)
    apart_km = np.linalg.norm(_CENTRES_KM[start, None] - _CENTRES_KM, axis=2)
    end = _pick(random, np.log(_SIZE) - flow + nightlife - 0.15 * apart_km - (apart_km == 0))
    ends_km = _CENTRES_KM[np.array([start, end])] + random.normal(0, _SPREAD_KM, (2, len(end), 2))
    road_km = 1.3 * np.linalg.norm(ends_km[1] - ends_km[0], axis=1)
    surge = (1 + 0.2 * (when.to_work + when.from_work)) * random.lognormal(0, 0.06, len(end))
    price = np.round((9 + 2.0 * road_km) * surge, 1)
    origins, destinations = _places(ends_km)
    return Queries(origins, destinations, times_s, price, 0 * price, np.full(len(end), np.nan))


def true_probabilities(queries: Queries) -> Floats:
    """Returns the probability of an order by query and level, averaged over haste."""
    calm, hurried = (
        _order_probabilities(queries, np.full(len(queries), each)) for each in (False, True)
    )
    return (1 - HURRIED_SHARE) * calm + HURRIED_SHARE * hurried


def answered(queries: Queries, in_trial: NDArray[np.bool_], random: np.random.Generator) -> Queries:
    """Adds subsidies and orders to the queries. In the trial, every level is equally likely.

    The old policy gave more for expensive rides, in poorer districts, and to riders who hesitated.
    """
    count = len(queries)
    is_hurried = random.random(count) < HURRIED_SHARE
    wealth = _nearness(queries.origins) @ _WEALTH
    generosity = 1.8 + 0.05 * (queries.price - 22) - 0.6 * wealth - 1.8 * is_hurried
    by_policy = np.round(random.normal(generosity, 1.4)).clip(0, len(AMOUNTS) - 1).astype(int)
    levels = np.where(in_trial, random.integers(len(AMOUNTS), size=count), by_policy)
    ordered = (
        random.random(count) < _order_probabilities(queries, is_hurried)[np.arange(count), levels]
    )
    return replace(queries, subsidy=np.array(AMOUNTS)[levels], ordered=ordered.astype(float))


class Logs(NamedTuple):
    observational: Queries
    randomised: Queries


def draw_logs(seed: int, first_day: date, volumes: Sequence[float], randomised: int) -> Logs:
    """`randomised` queries are sampled into the trial, and the old policy gets the rest."""
    random = np.random.default_rng(seed)
    queries = draw_queries(random, first_day, volumes)
    in_trial = random.permutation(len(queries)) < randomised
    log = answered(queries, in_trial, random)
    return Logs(log[~in_trial], log[in_trial])


def points_of_interest() -> Pois:
    district = np.repeat(np.arange(len(_DISTRICTS)), (60 * _SIZE).astype(int))
    scatter_km = np.random.default_rng(0).normal(0, _SPREAD_KM, (len(district), 2))
    return Pois(_places(_CENTRES_KM[district] + scatter_km), [_DISTRICTS[d].use for d in district])


class _TimeFeatures(NamedTuple):
    hour: Floats
    is_weekend: NDArray[np.bool_]
    to_work: Floats
    from_work: Floats
    going_out: Floats

    @classmethod
    def of(cls, times_s: Floats) -> "_TimeFeatures":
        local = local_s(times_s, ZONE)
        hour, is_weekend = local % DAY_S / 3600, weekday_of(local) >= 5
        to_work, from_work = _peak(hour, 8.3, 1) * ~is_weekend, _peak(hour, 18.2, 1.3) * ~is_weekend
        return cls(hour, is_weekend, to_work, from_work, _peak(hour, 21, 2))


def _activity(when: _TimeFeatures) -> Floats:
    daytime = _peak(when.hour, 14, 4) * np.where(when.is_weekend, 1.0, 0.6)
    return 0.05 + daytime + 1.2 * when.to_work + when.from_work + 0.5 * when.going_out


def _peak(hour: Floats, at: float, width: float) -> Floats:
    return np.exp(-0.5 * (((hour - at + 12) % 24 - 12) / width) ** 2)


def _order_probabilities(queries: Queries, is_hurried: NDArray[np.bool_]) -> Floats:
    when = _TimeFeatures.of(queries.time_s)
    wealth, bound_for = _nearness(queries.origins) @ _WEALTH, _nearness(queries.destinations)
    must_go = when.to_work + 0.5 * when.from_work + bound_for @ _IS[STATION]
    for_fun = bound_for @ _IS[LEISURE] + 0.5 * when.is_weekend
    base_logit = (
        -0.9 + 0.5 * wealth + 0.5 * must_go - 0.03 * (queries.price - 22) + 1.5 * is_hurried
    )
    sensitivity = 2.5 * np.exp(-0.5 * wealth - 0.5 * must_go + 0.3 * for_fun - 0.7 * is_hurried)
    discount = (np.array(AMOUNTS) / queries.price[:, None]) ** 0.85
    probabilities: Floats = expit(base_logit[:, None] + sensitivity[:, None] * discount)
    return probabilities


def _nearness(places: Floats) -> Floats:
    """Returns each place's soft membership of each district."""
    apart_km = ((places - CENTRE) * _KM_A_DEGREE)[:, None] - _CENTRES_KM
    shares: Floats = softmax(-0.5 * (apart_km**2).sum(axis=2), axis=1)
    return shares


def _places(north_east_km: Floats) -> Floats:
    places: Floats = np.round(CENTRE + north_east_km / _KM_A_DEGREE, 5)
    return places


def _pick(random: np.random.Generator, log_weights: Floats) -> Integers:
    return np.asarray(np.argmax(log_weights + random.gumbel(size=log_weights.shape), axis=1))
