"""Drivers are shown orders that the real engine finds, and accept some of them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.matching.choice_log import Screen, write_choices
from shunlu.matching.features import FitRows
from shunlu.matching.index import Index
from shunlu.matching.ranking import Ranker, on_the_way
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Mapped
from shunlu.roads.network import Roads
from shunlu.simulator.demand import Demand

ORDERS_A_DAY, TRIPS_A_DAY = 6000, 400
MORNING_S = 3 * 3600
SHOWN = 15


def simulate_choices(
    roads: Roads, days: int, seed: int, out: Path, advance: Callable[[], None]
) -> int:
    """Writes the log, and says how many orders were shown."""
    settings, demand = MatchingSettings(), Demand(roads, seed)
    ranker, screens = Ranker(settings.one_off), []
    for day in range(days):
        start_s = (datetime(2024, 1, 1, 7, tzinfo=roads.zone) + timedelta(day)).timestamp()
        index = Index(Mapped(roads, settings), settings)
        for order in demand.orders(ORDERS_A_DAY, start_s, MORNING_S):
            attempt(index.put, order, start_s)
        for trip in demand.trips(TRIPS_A_DAY, start_s, MORNING_S):
            placed = attempt(index.place.trip, trip, start_s)
            if isinstance(placed, InvalidInput):
                continue
            fits = index.orders_that_fit(placed.days, start_s)
            # A random part of the shortlist, so that the log holds no trace of any ranker's order.
            shortlist = ranker.shortlist(fits, on_the_way(fits.rows), SHOWN)
            shown = fits.rows[demand.random.permutation(shortlist)[:SHOWN]]
            screens.append(
                Screen(
                    f"day-{day}-{trip.id}",
                    placed.days[0].earliest_s,
                    shown,
                    _accepts(shown, demand.random),
                )
            )
        advance()
    return write_choices(out, screens, simulated=True)


def _accepts(shown: FitRows, random: np.random.Generator) -> NDArray[np.bool_]:
    """One driver, with a price on their time and a liking for their own route."""
    minor_a_minute, liking_minor = random.lognormal(np.log(120), 0.4), random.uniform(0, 3000)
    minutes = 2 + (shown["detour_s"] + 0.3 * shown["driver_delay_s"]) / 60
    gain_minor = (
        shown["price_minor"]
        - minor_a_minute * minutes
        - 60 * shown["detour_m"] / 1000
        - liking_minor * (1 - shown["overlap"])
    )
    accepts: NDArray[np.bool_] = gain_minor + random.logistic(0, 200, len(shown)) > 600
    return accepts
