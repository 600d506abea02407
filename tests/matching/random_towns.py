"""Draws seeded towns, with orders and trips that are rich in edge cases."""

import math
import random
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from shunlu.matching.items import Order, Person, Progress, Scene, Stop, Trip, Window
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from tests.matching.engine import NOW, Engine
from tests.towns import draw

# Rows and columns. The small town is one cell of the hierarchy, and the large one some twenty.
SMALL, LARGE = (6, 7), (28, 30)
# Junctions are named by Chinese characters, of which there are enough.
_FIRST_NAME = 0x4E00
PEOPLE, TAGS = ("ana", "bo", "chen", "dana", "émile", "芳"), ("pets", "woman", "luggage")


class RandomTown:
    def __init__(self, seed, size=SMALL):
        self.random = random.Random(seed)
        self._rows, self._columns = size
        self._edge_m = self._edge_m_of(seed)
        self._town = self._draw(lng=179.99 if seed % 4 == 0 else 10)
        roads = self._town.roads
        factors = [self.random.uniform(0.6, 2.5) if seed % 2 else 1.0 for _ in range(7 * 24)]
        # Nepal's hour changes 900 s from now, inside many windows. UTC's has only just changed.
        timezone = "UTC" if seed % 8 == 7 else "Asia/Kathmandu"
        manifest = replace(roads.manifest, hour_factors=factors, timezone=timezone)
        self.roads = Roads(manifest, roads.arrays)
        self.settings = self._settings()
        self._snapper = self.engine().snapper
        self._crossing_s = self._edge_m * self._columns / 10
        # Favourite places make stops coincide; favourite streets put them on one link.
        self._streets = self.random.sample(self._edges, 4)
        self._places = [self._new_place() for _ in range(6)]

    def _settings(self):
        return {
            "dwell_s": self.random.choice([0, 20, 60]),
            "cross_city": {"min_ride_m": 2.5 * self._edge_m * self._columns / 7},
            "nearby": {"max_ride_m": 6.5 * self._edge_m * self._columns / 7},
        }

    def _edge_m_of(self, seed):
        """The largest towns span many H3 cells."""
        return (150, 500, 2000)[seed % 3] * SMALL[1] // self._columns

    def engine(self, items=()):
        return Engine(self.roads, items, **self.settings)

    def live_speeds(self):
        """Gives a fifth of the segments another speed, on all or part of each, and closes some."""
        rng, count = self.random, len(self.roads.streets.speed_kmh)
        segments = sorted(rng.sample(range(count), count // 5))
        shares = np.array([rng.choice([1, 1, rng.random()]) for _ in segments])
        paces = [math.inf if rng.random() < 0.15 else 1 / rng.uniform(1, 40) for _ in segments]
        return LiveSpeeds(np.array(segments, np.uint32), shares * self._edge_m * paces, shares)

    def place(self):
        return (
            self.random.choice(self._places) if self._with_probability(0.2) else self._new_place()
        )

    def order(self, id, *, is_patient=False):
        return self._usable(self._order, id, is_patient)

    def trip(self, id, stop_count):
        """The stops are in any order, so many such trips already break a limit."""
        return self._usable(self._trip, id, stop_count)

    def _usable(self, make, *arguments):
        while True:
            item = make(*arguments)
            if not isinstance(attempt(self._snapper.item, item, NOW), InvalidInput):
                return item

    def _order(self, id, is_patient):
        rng = self.random
        earliest_s = NOW + rng.uniform(-300, 600 + self._crossing_s)
        length_s = 7200 if is_patient else rng.choice([0, 200, 900, 3000])
        latest_s = max(earliest_s + length_s, NOW)
        return Order(
            id,
            self.place(),
            self.place(),
            Window(earliest_s, self._maybe(0.8, latest_s)),
            rider=self._person(),
            seats=rng.choice([1, 1, 1, 1, 2, 3]),
            arrive_by_s=self._maybe(0.2, earliest_s + rng.uniform(0, 3 * self._crossing_s)),
            max_extra_ride_s=7200 if is_patient else self._maybe(0.3, rng.choice([0, 90, 900])),
            dwell_s=self._maybe(0.2, rng.choice([0, 200])),
            rides_alone=self._with_probability(0.05),
            required_car_tags=self._some(TAGS, 0.03),
        )

    def _trip(self, id, stop_count):
        rng = self.random
        scene = rng.choice([Scene.ONE_OFF, *Scene])
        is_nearby = scene is Scene.NEARBY
        is_under_way = stop_count % 2 == 1 or self._with_probability(0.2)
        on_board = stop_count % 2 + 2 * (
            is_under_way and stop_count > 1 and self._with_probability(0.3)
        )
        riders = [
            self.order(f"{id}-rider-{i}", is_patient=self._with_probability(0.7))
            for i in range((stop_count + on_board) // 2)
        ]
        riders[:on_board] = [
            replace(rider, picked_up_s=NOW - rng.uniform(60, 400)) for rider in riders[:on_board]
        ]
        riders[on_board:] = [
            replace(rider, promised_pickup_s=self._maybe(0.3, NOW + rng.uniform(0, 1500)))
            for rider in riders[on_board:]
        ]
        turns = [rider.id for rider in riders + riders[on_board:]]
        rng.shuffle(turns)
        earliest_s = NOW + rng.uniform(-200, 600)
        latest_s = max(earliest_s + rng.choice([0, 120, 900]), NOW)
        budget_s = round(self._crossing_s * rng.choice([0, 0.3, 1, 2 + stop_count, 2 + stop_count]))
        served = tuple(self.place() for _ in range(rng.randrange(3)))
        progress = Progress(self.place(), NOW - rng.choice([0, 0, 30, 30, 300, 301]), served)
        return Trip(
            id,
            self.place(),
            None if is_nearby else self.place(),
            None if is_under_way else Window(earliest_s, self._maybe(0.8, latest_s)),
            scene=scene,
            driver=self._person(),
            seats=rng.choice([2, 3, 4, 6]),
            max_detour_s=None if is_nearby else self._maybe(0.7, budget_s),
            max_approach_s=self._maybe(0.7, budget_s // 2) if is_nearby else None,
            stops=tuple(Stop(who, who in turns[i + 1 :]) for i, who in enumerate(turns)),
            booked=tuple(riders),
            progress=progress if is_under_way else None,
            dwell_ends_s=NOW + 45 if is_under_way and len(served) == 2 else 0,
            arrive_by_s=self._maybe(
                0.2, latest_s + rng.uniform(1, 4 + stop_count) * self._crossing_s
            ),
        )

    def _draw(self, lng):
        rng = self.random
        names = "".join(chr(_FIRST_NAME + i) for i in range(self._rows * self._columns))
        rows = [names[i : i + self._columns] for i in range(0, len(names), self._columns)]
        lines = rows + ["".join(column) for column in zip(*rows, strict=True)]
        ring = {rows[0], rows[-1], lines[self._rows], lines[-1]}
        # The ring is whole and two-way, so that most of the town is drivable.
        ways = {
            a + b: self._ring_tags() if line in ring else self._street_tags()
            for line in lines
            for a, b in pairwise(line)
            if line in ring or self._with_probability(0.8)
        }
        self._edges = list(ways)
        restrictions = []
        for start in rng.sample(self._edges, len(names) // 3):
            run = [start]
            while len(run) < 3 and (onward := [way for way in ways if way[0] == run[-1][1]]):
                run.append(rng.choice(onward))
            tags = {"restriction": rng.choice(["no_left_turn", "only_straight_on"])}
            if len(run) == 3 and self._with_probability(0.4):
                restrictions.append((start, [run[1]], run[2], tags))
            elif len(run) > 1:
                restrictions.append((start, start[1], run[1], tags))
        rows, ways = self._with_footways(rows, ways)
        return draw(
            "\n\n".join("  ".join(row) for row in rows),
            ways=ways,
            metres_per_edge=self._edge_m,
            nodes={name: {"highway": "traffic_signals"} for name in rng.sample(names, 6)},
            restrictions=restrictions,
            lng=lng,
        )

    def _with_footways(self, rows, ways):
        return rows, ways

    def _ring_tags(self):
        return {}

    def _street_tags(self):
        return {
            "maxspeed": self.random.choice(["20", "45", "45", "90"]),
            "oneway": self._maybe(0.35, self.random.choice(["yes", "-1"])),
            "access": self._maybe(0.06, "destination"),
        }

    def _new_place(self):
        rng = self.random
        while True:
            a, b = rng.choice(self._streets if self._with_probability(0.25) else self._edges)
            share = 0 if self._with_probability(0.2) else rng.random()
            runs_east = ord(b) - ord(a) == 1
            along_m = share * self._edge_m
            at = self._town.at(a, east_m=along_m * runs_east, north_m=-along_m * (not runs_east))
            heading_deg = (
                (rng.choice([0, 180]) + 90 * runs_east) if self._with_probability(0.2) else None
            )
            place = Place(at.lat, (at.lng + 180) % 360 - 180, heading_deg)
            if not isinstance(attempt(self.roads.snap, place, "place"), InvalidInput):
                return place

    def _person(self):
        id = self.random.choice(PEOPLE) if self._with_probability(0.3) else ""
        return Person(id, self._some(PEOPLE, 0.08), self._some(TAGS, 0.6), self._some(TAGS, 0.03))

    def _some(self, names, share):
        return tuple(
            name for name in self.random.sample(names, len(names)) if self._with_probability(share)
        )

    def _maybe(self, share, value):
        return value if self._with_probability(share) else None

    def _with_probability(self, share):
        return self.random.random() < share
