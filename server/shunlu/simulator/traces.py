"""Simulates GPS traces of rides. Some go wrong, and many more only look as if they did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput
from shunlu.roads.network import Roads
from shunlu.safety.conversation import Party
from shunlu.safety.cues import Cue
from shunlu.safety.watch.points import Point
from shunlu.simulator.chat import Talk, Topic, simulate_talk
from shunlu.simulator.trace_driving import Car, Path, reported
from shunlu_kernels.trace_points import METRES_A_DEGREE

# These are probabilities per ride. The first four exclude each other, and the others are
# independent.
CLOSURE, WRONG_TURN, ERRAND, DETOUR = 0.12, 0.15, 0.04, 0.10
JAM, ABNORMAL_STOP = 0.15, 0.03
ROAD_TIME_S = (240, 1500)
RIDES_APART_S = 30
_TRIES = 1000


@dataclass
class Ride:
    id: str
    destination: tuple[float, float]
    path: Path
    events: list[str] = field(default_factory=list)
    topics: list[Topic] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    talk: Talk = field(default_factory=lambda: Talk(None, None))
    lost_s: float = 0.0
    has_ticket: bool = False


def simulate_rides(roads: Roads, count: int, start_s: float, seed: int = 0) -> Iterator[Ride]:
    """A ride's `events` are its ground truth: only "detour" is a deviation, and "stop" a stop."""
    random = np.random.default_rng(seed)
    simulator = _RideSimulator(Car(roads, random), random)
    for number in range(count):
        yield simulator.ride(f"ride-{seed}-{number}", start_s + number * RIDES_APART_S)


class _RideSimulator:
    def __init__(self, car: Car, random: np.random.Generator) -> None:
        self._car = car
        self._random = random

    def ride(self, id: str, start_s: float) -> Ride:
        random, (origin, goal) = self._random, self._ends()
        pace = random.lognormal(0.1, 0.2)
        path = Path.at(start_s, *origin.lat_lng).then(self._car.drive(origin, goal, pace))
        ride = Ride(id, goal.lat_lng, path)
        incidents = (self._closure, self._wrong_turn, self._errand, self._detour)
        chosen = np.searchsorted(np.cumsum([CLOSURE, WRONG_TURN, ERRAND, DETOUR]), random.random())
        if chosen < len(incidents):
            incidents[chosen](ride, goal, pace)
        self._hold_up(ride)

        every_s, noise_m = random.choice([5, 10, 15]), random.lognormal(2, 0.5)
        ride.points = reported(ride.path, random, every_s, noise_m, jump_probability=0.003)
        ride.talk = simulate_talk(random, start_s, ride.path.end_s, ride.topics)
        # Riders complain of lost time whoever is to blame, and far more if the driver is.
        blame = 0.15 * ("detour" in ride.events) + 0.3 * ("stop" in ride.events)
        ride.has_ticket = random.random() < 0.02 + blame + ride.lost_s / (1500 if blame else 6000)
        return ride

    def _ends(self) -> tuple[SnappedPoint, SnappedPoint]:
        for _ in range(_TRIES):
            origin, goal = self._car.somewhere(), self._car.somewhere()
            if ROAD_TIME_S[0] <= self._car.road_s(origin, goal) <= ROAD_TIME_S[1]:
                return origin, goal
        raise InvalidInput("BAD_ROADS", "the map has too few drives of 4 to 25 minutes.")

    def _closure(self, ride: Ride, goal: SnappedPoint, pace: float) -> None:
        """The car turns back at a barrier, and goes round by a place to one side of it."""
        random, turn_s = self._random, self._midway_s(ride)
        back_s = max(turn_s - random.uniform(15, 120), ride.path.start_s)
        turn, back = (self._car.anchor(*ride.path.place(each)) for each in (turn_s, back_s))
        aside = self._car.anchor(*back.lat_lng + random.normal(0, 700 / METRES_A_DEGREE, 2))
        if self._go_by(ride, turn_s, [turn, back, aside, goal], pace, "closure"):
            ride.topics.append(Topic(Party.DRIVER, Cue.ROUTE_REASON, turn_s))
            self._maybe_say(ride, 0.2, Topic(Party.RIDER, Cue.ROUTE_DOUBT, turn_s + 60))

    def _wrong_turn(self, ride: Ride, goal: SnappedPoint, pace: float) -> None:
        if turn_s := self._stray(ride, goal, pace, 20 + self._random.exponential(60), "wrong turn"):
            self._maybe_say(ride, 0.25, Topic(Party.RIDER, Cue.ROUTE_DOUBT, turn_s + 30))

    def _errand(self, ride: Ride, goal: SnappedPoint, pace: float) -> None:
        """The rider asks to go by somewhere else, and no one tells the app."""
        if turn_s := self._stray(ride, goal, pace, self._random.uniform(90, 480), "errand"):
            ride.topics.append(Topic(Party.RIDER, Cue.ROUTE_REASON, turn_s - 60))

    def _detour(self, ride: Ride, goal: SnappedPoint, pace: float) -> None:
        if turn_s := self._stray(ride, goal, pace, self._random.uniform(120, 600), "detour"):
            self._maybe_say(ride, 0.7, Topic(Party.RIDER, Cue.ROUTE_DOUBT, turn_s + 60))
            self._maybe_say(ride, 0.15, Topic(Party.RIDER, Cue.DISTRESS, turn_s + 150))
            self._maybe_say(ride, 0.4, Topic(Party.DRIVER, Cue.OTHERS, turn_s))
            self._maybe_say(ride, 0.2, Topic(Party.DRIVER, Cue.ROUTE_REASON, turn_s + 60))

    def _stray(
        self, ride: Ride, goal: SnappedPoint, pace: float, lost_s: float, name: str
    ) -> float:
        """Returns when the car turned off, or 0 if the map has no room for it."""
        turn_s = self._midway_s(ride)
        turn = self._car.anchor(*ride.path.place(turn_s))
        if not (away := self._car.drive_away(turn, goal, lost_s, pace)):
            return 0
        far = self._car.anchor(*away.place(away.end_s))
        return turn_s if self._go_by(ride, turn_s, [turn, far, goal], pace, name) else 0

    def _go_by(
        self, ride: Ride, turn_s: float, places: list[SnappedPoint], pace: float, name: str
    ) -> bool:
        legs = list(pairwise(places))
        if any(self._car.road_s(*leg) == np.inf for leg in legs):
            return False
        path = ride.path.until(turn_s)
        for leg in legs:
            path = path.then(self._car.drive(*leg, pace))
        ride.lost_s, ride.path = path.end_s - ride.path.end_s, path
        ride.events.append(name)
        return True

    def _hold_up(self, ride: Ride) -> None:
        random = self._random
        for _ in range(random.poisson((ride.path.end_s - ride.path.start_s) / 300)):  # Lights.
            light_s = random.uniform(ride.path.start_s, ride.path.end_s)
            ride.path = ride.path.with_stand(light_s, random.uniform(10, 70))
        if random.random() < JAM:
            jam_s = self._midway_s(ride)
            ride.path = ride.path.slowed(jam_s, random.uniform(20, 60), random.uniform(120, 900))
            ride.events.append("jam")
            self._maybe_say(ride, 0.3, Topic(Party.DRIVER, Cue.ROUTE_REASON, jam_s))
        if random.random() < ABNORMAL_STOP:
            ride.path = ride.path.with_stand(self._midway_s(ride), random.uniform(480, 1200))
            ride.events.append("stop")

    def _midway_s(self, ride: Ride) -> float:
        start_s, end_s = ride.path.start_s, ride.path.end_s
        return start_s + (end_s - start_s) * self._random.uniform(0.15, 0.8)

    def _maybe_say(self, ride: Ride, probability: float, topic: Topic) -> None:
        if self._random.random() < probability:
            ride.topics.append(topic)
