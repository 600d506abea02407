"""Simulates bookings and their outcomes. Each person has latent traits, which persist."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from shunlu.geo import Place, distance_m
from shunlu.safety.conversation import Party
from shunlu.safety.cues import Cue
from shunlu.safety.labels import RISKS
from shunlu.simulator.chat import Talk, Topic, simulate_talk
from shunlu.simulator.city import CENTRE
from shunlu.units import DAY_S
from shunlu_kernels.trace_points import METRES_A_DEGREE

FIRST_S = 1_767_196_800  # The start of 2026 in the city.
DAYS = 90
BOOKINGS_A_DRIVER, BOOKINGS_A_RIDER = 60, 15
CHANNELS = ("app", "web", "phone")


class SimulatedBooking(NamedTuple):
    driver: int
    rider: int
    pickup: Place
    dropoff: Place
    booked_s: float
    accepted_s: float
    pickup_s: float
    channel: str
    talk: Talk
    """This was said before the acceptance."""
    happened: dict[str, bool]


def simulate_bookings(count: int, random: np.random.Generator) -> list[SimulatedBooking]:
    """Returns the bookings in time order."""
    # A driver's traits are carelessness and greed, and a rider's fickleness and fussiness.
    drivers = random.normal(size=(1 + count // BOOKINGS_A_DRIVER, 2))
    riders = random.normal(size=(1 + count // BOOKINGS_A_RIDER, 2))
    bookings = []
    for booked_s in np.sort(FIRST_S + random.integers(DAYS * DAY_S, size=count)).tolist():
        driver, rider = int(random.integers(len(drivers))), int(random.integers(len(riders)))
        pickup, dropoff = (moved(Place(*CENTRE), *random.normal(0, 1800, 2)) for _ in range(2))
        accepted_s = booked_s + round(random.uniform(60, 400))
        pickup_s = accepted_s + round(random.lognormal(7.6, 1))
        channel = CHANNELS[random.choice(3, p=(0.7, 0.2, 0.1))]
        log_odds = _log_odds(
            *drivers[driver],
            *riders[rider],
            lead_h=(pickup_s - booked_s) / 3600,
            ride_km=distance_m(pickup, dropoff) / 1000,
            is_night=(pickup_s - FIRST_S) % DAY_S < 5 * 3600,
            is_web=channel == "web",
        )
        draws = random.random(len(RISKS)) < special.expit(log_odds)
        happened = dict(zip(RISKS, draws.tolist(), strict=True))
        talk = simulate_talk(random, booked_s, accepted_s, _topics(happened, booked_s, random))
        bookings.append(
            SimulatedBooking(
                driver,
                rider,
                pickup,
                dropoff,
                booked_s,
                accepted_s,
                pickup_s,
                channel,
                talk,
                happened,
            )
        )
    return bookings


def moved(place: Place, east_m: float, north_m: float) -> Place:
    east_deg = east_m / METRES_A_DEGREE / math.cos(math.radians(place.lat))
    return Place(round(place.lat + north_m / METRES_A_DEGREE, 6), round(place.lng + east_deg, 6))


def _log_odds(
    careless: float,
    greedy: float,
    fickle: float,
    fussy: float,
    *,
    lead_h: float,
    ride_km: float,
    is_night: bool,
    is_web: bool,
) -> list[float]:
    """Returns the true log odds of each of RISKS."""
    clash = max(careless, 0) * max(fussy, 0)
    return [
        -2.9 + 0.6 * careless + 0.7 * fickle + 0.4 * math.log(lead_h) + 0.8 * is_web,
        -4.5 + 0.6 * careless + 0.7 * fussy + 0.6 * clash,
        -7.2 + 0.7 * careless + 0.5 * clash + 1.0 * is_night,
        -4.9 + 1.1 * greedy + 0.15 * ride_km,
        -4.5 + 0.8 * greedy + 0.4 * careless,
    ]


def _topics(happened: dict[str, bool], time_s: float, random: np.random.Generator) -> list[Topic]:
    """Half of those who mean to do something raise it before they accept."""
    by_risk = {"off_platform_deal": (Cue.PAYMENT, Cue.PHONE), "detour": (Cue.OTHERS,)}
    cues = [cue for risk, each in by_risk.items() if happened[risk] for cue in each]
    return [Topic(Party.DRIVER, cue, time_s) for cue in cues if random.random() < 0.5]
