"""Simulates cancellations and disputes, each from a scenario that says who was responsible.

Cars go in straight lines here. The scenarios overlap: a driver may give up a moment too soon, a
phone may be silent, and 5% of verdicts are drawn at random.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shunlu.geo import Place, distance_m
from shunlu.safety.conversation import Party
from shunlu.safety.cues import Cue
from shunlu.safety.watch.points import Point
from shunlu.simulator.cancellations import SimulatedBooking, moved
from shunlu.simulator.chat import Talk, Topic, simulate_talk

DRIVER, RIDER = Party.DRIVER, Party.RIDER
SPEED_M_PER_S, GPS_NOISE_M, REPORT_EVERY_S = 7, 20, 60
HAS_POSITIONS = {DRIVER: 0.9, RIDER: 0.6}
MISTAKEN = 0.05
_REPORTED_S = 900  # Before the pickup.

Waypoints = Sequence[tuple[float, Place]]
Draw = Callable[[float, float], float]


class DisputeScenario(NamedTuple):
    """Times are relative to the agreed time of the pickup."""

    responsible: str
    cancelled_by: Party | None
    end_s: float
    driver_arrives_s: float
    rider_arrives_s: float
    said: Sequence[tuple[Party, Cue]] = ()
    aside_m: float = 0.0
    """The ride went this far from the straight line."""


class SimulatedDispute(NamedTuple):
    responsible: str
    cancelled_by: Party | None
    end_s: float
    points: dict[Party, list[Point]]
    talk: Talk


def simulate_dispute(booking: SimulatedBooking, random: np.random.Generator) -> SimulatedDispute:
    """The booking must have been cancelled, or have led to a complaint."""
    scenarios_of = _cancellations if booking.happened["cancellation"] else _complaints
    scenarios = scenarios_of(booking, random.uniform)
    scenario = scenarios[random.integers(len(scenarios))]
    end_s = round(max(booking.pickup_s + scenario.end_s, booking.accepted_s + 10))
    topics = [Topic(who, cue, max(end_s - 200, booking.accepted_s)) for who, cue in scenario.said]
    talk = simulate_talk(random, booking.accepted_s, end_s, topics)
    from_s = max(booking.accepted_s, booking.pickup_s - _REPORTED_S)
    points = {
        party: _reported(_way(booking, scenario, party, random), from_s, end_s, random)
        for party in Party
        if random.random() < HAS_POSITIONS[party]
    }
    responsible = scenario.responsible
    if random.random() < MISTAKEN:
        responsible = str(random.choice(["driver", "rider", "neither"]))
    return SimulatedDispute(responsible, scenario.cancelled_by, end_s, points, talk)


def _cancellations(booking: SimulatedBooking, draw: Draw) -> list[DisputeScenario]:
    accepted_s, never_s = booking.accepted_s - booking.pickup_s, 5000
    on_time_s, late_s = draw(-200, 200), draw(500, 1500)
    either = DRIVER if draw(0, 1) < 0.3 else RIDER
    asks_for_cash = [(DRIVER, Cue.PAYMENT), (DRIVER, Cue.CANCEL)]
    return [
        DisputeScenario("rider", DRIVER, max(on_time_s, 0) + draw(270, 900), on_time_s, never_s),
        DisputeScenario(
            "rider", RIDER, draw(-400, 200), on_time_s, never_s, [(RIDER, Cue.CANNOT_COME)]
        ),
        DisputeScenario("driver", RIDER, late_s, late_s + draw(-60, 900), draw(-200, 100)),
        DisputeScenario(
            "driver", DRIVER, max(on_time_s, 0) + draw(0, 300), on_time_s, draw(200, 500)
        ),
        DisputeScenario("driver", either, draw(-600, 300), never_s, 0, [(DRIVER, Cue.CANNOT_COME)]),
        DisputeScenario("driver", RIDER, draw(-200, 300), on_time_s, 0, asks_for_cash),
        DisputeScenario("neither", either, accepted_s + draw(10, 150), on_time_s, 0),
        DisputeScenario("neither", RIDER, late_s, late_s + 600, 0, [(DRIVER, Cue.ROUTE_REASON)]),
    ]


def _complaints(booking: SimulatedBooking, draw: Draw) -> list[DisputeScenario]:
    def ride(responsible: str, aside_m: float, *said: tuple[Party, Cue]) -> DisputeScenario:
        ride_m = np.hypot(distance_m(booking.pickup, booking.dropoff), 2 * aside_m)
        return DisputeScenario(responsible, None, 60 + ride_m / SPEED_M_PER_S, 0, 0, said, aside_m)

    return [
        ride("driver", draw(1500, 5000), (RIDER, Cue.ROUTE_DOUBT), (DRIVER, Cue.OTHERS)),
        ride("driver", draw(0, 800), (DRIVER, Cue.PAYMENT)),
        ride("neither", draw(500, 3000), (RIDER, Cue.ROUTE_DOUBT), (DRIVER, Cue.ROUTE_REASON)),
        ride("neither", draw(0, 800)),
        ride("rider", draw(500, 3000), (RIDER, Cue.ROUTE_REASON)),
    ]


def _way(
    booking: SimulatedBooking, scenario: DisputeScenario, party: Party, random: np.random.Generator
) -> Waypoints:
    pickup, dropoff, agreed_s = booking.pickup, booking.dropoff, booking.pickup_s
    arrives_s = agreed_s + (
        scenario.driver_arrives_s if party is DRIVER else scenario.rider_arrives_s
    )
    home = moved(pickup, *random.normal(0, 2500 if party is DRIVER else 300, 2))
    speed_m_per_s = SPEED_M_PER_S if party is DRIVER else 1.2
    way = [(arrives_s - 1 - distance_m(home, pickup) / speed_m_per_s, home), (arrives_s, pickup)]
    if scenario.cancelled_by:
        return way
    middle = Place((pickup.lat + dropoff.lat) / 2, (pickup.lng + dropoff.lng) / 2)
    across = np.array([dropoff.lat - pickup.lat, pickup.lng - dropoff.lng]) + 1e-9
    turn = moved(middle, *(scenario.aside_m * across / np.hypot(*across)))
    ride = (60, pickup), (30 + scenario.end_s / 2, turn), (scenario.end_s, dropoff)
    return [*way, *((agreed_s + after_s, place) for after_s, place in ride)]


def _reported(
    way: Waypoints, from_s: float, end_s: float, random: np.random.Generator
) -> list[Point]:
    times_s = np.arange(end_s, from_s, -REPORT_EVERY_S)[::-1]
    knots_s = [time_s for time_s, _ in way]
    lats = np.interp(times_s, knots_s, [place.lat for _, place in way])
    lngs = np.interp(times_s, knots_s, [place.lng for _, place in way])
    places = (
        moved(Place(*at), *random.normal(0, GPS_NOISE_M, 2)) for at in zip(lats, lngs, strict=True)
    )
    return [
        Point(float(t), float(p.lat), float(p.lng)) for t, p in zip(times_s, places, strict=True)
    ]
